import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import cobaya
import numpy as np
import pytest
from cases import EXAMPLES, HALOS, reference_case
from cobaya.install import install
from cobaya.log import LoggedError
from cobaya.yaml import yaml_dump, yaml_load

from cobaya_clusters import DESY1, InputError, mock, predict
from cobaya_clusters.data.des_y1 import DES_Y1
from cobaya_clusters.data.download import RemoteFile
from cobaya_clusters.tools.inputs import load_input, reference_point

NAME = "cobaya_clusters.DESY1"
CASE = reference_case("des_y1")


def des_input(packages_path, **options):
    info = reference_case("des_y1")["info"]
    info["likelihood"][NAME] = options
    info["theory"]["camb"]["path"] = "global"
    return info | {"packages_path": str(packages_path), "debug": 40}


@pytest.fixture(scope="module")
def model(packages_path):
    return cobaya.get_model(des_input(packages_path))


def test_the_reference_case(model):
    result = predict(model)
    for name, expected in CASE["expected"].items():
        np.testing.assert_allclose(getattr(result, name), expected["value"], expected["rtol"])
    assert -2 * model.loglike({})[0] == pytest.approx(CASE["notes"]["chi2"], abs=1)


def test_a_mock_of_des_y1_follows_the_model(model):
    from scipy.stats import chi2

    result, drawn = predict(model), mock(model, seed=2)
    residual = (drawn.counts - result.counts).ravel()
    # The published covariance is for the observed counts, which are within 25% of these.
    assert 0.005 < chi2(12).cdf(residual @ np.linalg.solve(result.covariance, residual)) < 0.995


def test_priors_come_with_the_likelihood_and_follow_its_options(packages_path):
    info = des_input(packages_path, prefix="des_")
    info["params"] = {name: value for name, value in info["params"].items() if "hod" not in name}
    model = cobaya.get_model(yaml_load(yaml_dump(cobaya.get_model(info).info())))
    point = reference_point(model)
    assert len(point) == 5
    assert np.isfinite(model.logprior(point))
    assert model.logprior(point | {"des_hod_log10Mmin_h": 12}) == -np.inf
    info = des_input(packages_path, selection="lognormal")
    assert not any("hod" in name for name in defaults_for(info["likelihood"][NAME])["params"])


def defaults_for(options):
    return DESY1.get_modified_defaults(DESY1.get_defaults(), options)


def test_mistakes(packages_path, tmp_path):
    with pytest.raises(InputError, match="disagree with `richness_edges`"):
        cobaya.get_model(des_input(packages_path, richness_edges=[20, 30, 45, 60, 300]))
    with pytest.raises(InputError, match=r"cobaya-install cobaya_clusters\.DESY1"):
        cobaya.get_model(des_input(tmp_path))
    with pytest.raises(InputError, match="count them twice"):
        defaults_for({"projection": "blend"})
    info = des_input(packages_path)
    info["theory"][HALOS]["mass_definition"] = "200c"
    with pytest.raises(InputError, match="mass_definition: 200m"):
        cobaya.get_model(info)


@pytest.mark.parametrize("name", ["des_y1", "des_y1_planck_prior"])
def test_the_examples_start_near_their_best_fit(packages_path, name):
    info = load_input(EXAMPLES / f"{name}.yaml") | {"packages_path": str(packages_path)}
    model = cobaya.get_model(info | {"debug": 40})
    posterior = model.logposterior(reference_point(model), as_dict=True)
    assert -2 * posterior["loglikes"][NAME] < 100
    assert 0.6 < posterior["derived"]["S8"] < 0.85


def test_the_published_files_are_accepted_as_installed(packages_path):
    assert DESY1.is_installed(path=str(packages_path))
    assert DESY1.is_installed(path=DESY1.get_path(str(packages_path)))
    assert "2002.11124" in DESY1.get_bibtex()


@pytest.fixture
def server(monkeypatch):
    """Two invented files on loopback, in place of the published ones; `faults` spoils them."""
    contents = {"/repo/abc/one.txt": b"1 2 3\n" * 99, "/repo/abc/two.txt": b"4 5 6\n" * 99}
    faults, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            body, fault = contents[self.path], faults.get(self.path)
            self.send_response(404 if fault == "absent" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write({"cut": body[:50], "changed": body[::-1]}.get(fault, body))

        def log_message(self, *_):
            pass

    files = [
        RemoteFile(path[1:], Path("sub", Path(path).name), hashlib.sha256(body).hexdigest())
        for path, body in contents.items()
    ]
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        release = replace(DES_Y1, server=f"http://127.0.0.1:{http.server_port}")
        vars(release)["files"] = files
        monkeypatch.setattr(DESY1, "release", classmethod(lambda cls: release))
        yield faults, requests
        http.shutdown()


@pytest.mark.parametrize("fault", ["absent", "cut", "changed"])
def test_a_failed_download_does_not_look_installed(server, tmp_path, fault):
    faults, requests = server

    def cobaya_install():
        return install(NAME, path=str(tmp_path), no_set_global=True, no_progress_bars=True)

    faults["/repo/abc/two.txt"] = fault
    with pytest.raises(LoggedError):
        cobaya_install()
    assert not DESY1.is_installed(path=str(tmp_path))
    assert [file.name for file in tmp_path.rglob("*") if file.is_file()] == ["one.txt"]

    faults.clear()
    assert cobaya_install()
    assert DESY1.is_installed(path=str(tmp_path))
    assert requests.count("/repo/abc/one.txt") == 1
    next(tmp_path.rglob("one.txt")).write_text("edited")
    assert not DESY1.is_installed(path=str(tmp_path))


def test_the_manifest_pins_every_file():
    files = DES_Y1.files
    assert len({file.name for file in files}) == len(files) == 56
    assert all(len(file.address.split("/")[2]) == 40 for file in files)
