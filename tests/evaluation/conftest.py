import pytest
from polls import voters

import afield


@pytest.fixture(scope="session")
def poll():
    """A model of the source alone, whose form is that of the truth."""
    return afield.fit(voters(6000, seed=100), "vote", ignore=["p", "state", "month"], method="source")
