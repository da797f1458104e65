import numpy as np
import pytest

from genlearn.model.private.mechanisms import Mechanisms


@pytest.fixture
def seeded_noise(monkeypatch):
    """NumPy's noise at OpenDP's scales, for tests of quality that must not fail by chance."""
    rng = np.random.default_rng(0)

    def release(self, mechanism, exact):
        step, scale = self.costs[-1].step, self.costs[-1].noise
        if step == "levels":
            return [key for key in sorted(exact) if exact[key] + rng.normal(0, scale) > 7 * scale]
        if step == "selection":
            return np.argmax(exact + rng.gumbel(0, scale, len(exact)))
        return np.rint(exact + rng.normal(0, scale, len(exact)))

    monkeypatch.setattr(Mechanisms, "_release", release)
