import logging
import os
from pathlib import Path

import camb
import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
ACCURACY_TARGET = camb.config.AccuracyTarget


@pytest.fixture(scope="session")
def shared_data():
    """The folder of third-party data that lies beside a development checkout."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the third-party data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def packages_path():
    folder = Path(os.environ.get("COBAYA_PACKAGES_PATH", "unset"))
    if not (folder / "data").is_dir():
        pytest.skip("needs COBAYA_PACKAGES_PATH with the Planck, BAO and DES Y1 data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep FastCAMB away from the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COBAYA_CLUSTERS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_stale_log_handlers():
    """Cobaya and the command line each leave one, on a stream that pytest then closes."""
    for handler in logging.root.handlers[:]:
        if type(handler) is logging.StreamHandler:
            logging.root.removeHandler(handler)


@pytest.fixture(autouse=True)
def camb_at_its_own_accuracy(monkeypatch):
    """pyccl lowers CAMB's accuracy for the whole process, and so for the tests that follow."""
    monkeypatch.setattr(camb.config, "AccuracyTarget", ACCURACY_TARGET)


@pytest.fixture(scope="session")
def planck_halos():
    """Tinker halos to z = 6 in the cosmology of the log-normal reference cases."""
    import cobaya
    from cases import reference_case

    info = reference_case("lognormal_W1")["info"]
    params = {name: value for name, value in info["params"].items() if "richness" not in name}
    model = cobaya.get_model({**info, "params": params, "likelihood": {"one": None}, "debug": 40})
    model.add_requirements({"halo_mass_function": {"z": [6]}})
    model.loglike({})
    return model.provider.get_halo_mass_function()
