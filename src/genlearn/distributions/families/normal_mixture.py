"""The normal mixtures, under the names by which pickles of release 1 know them."""

from genlearn.distributions.families.mixed import mixture_of
from genlearn.distributions.families.normal import Normal

NormalMixture2, NormalMixture3, NormalMixture4, NormalMixture5, NormalMixture6 = (
    mixture_of(Normal, k) for k in range(2, 7)
)
