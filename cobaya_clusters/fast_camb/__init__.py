"""A checked, fast stand-in for a Boltzmann code, learnt from the code itself."""
