"""What the two Sunyaev-Zeldovich data sets share."""

from cobaya.theory import Provider

from ..components.halo_mass_function import HaloMassFunction
from ..components.messages import LoggedInputError
from .base import DataSet


class SZSurvey(DataSet):
    """A data set whose scaling relations are written for M500c."""

    def initialize_with_provider(self, provider: Provider) -> None:
        super().initialize_with_provider(provider)
        theory = provider.requirement_providers["halo_mass_function"]
        if isinstance(theory, HaloMassFunction) and str(theory.fits.definition) != "500c":
            raise LoggedInputError(
                self.log,
                f"Its scaling relations are for 500c, not {theory.fits.definition}. "
                "Give HaloMassFunction `mass_definition: 500c`.",
            )
