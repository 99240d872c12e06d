"""Taillard's 120 flow-shop instances, from their seeds.

E. Taillard, Benchmarks for basic scheduling problems, European Journal of Operational Research 64(2), 1993.
"""

import numpy as np
from numpy.typing import NDArray

from hotloop.errors import InputError

_MULTIPLIER, _MODULUS = 16807, 2**31 - 1
_LONGEST_TIME = 99

# By the numbers of jobs and machines, in the order of the instances.
_SEEDS = {
    (20, 5): (873654221, 379008056, 1866992158, 216771124, 495070989,
              402959317, 1369363414, 2021925980, 573109518, 88325120),
    (20, 10): (587595453, 1401007982, 873136276, 268827376, 1634173168,
               691823909, 73807235, 1273398721, 2065119309, 1672900551),
    (20, 20): (479340445, 268827376, 1958948863, 918272953, 555010963,
               2010851491, 1519833303, 1748670931, 1923497586, 1829909967),
    (50, 5): (1328042058, 200382020, 496319842, 1203030903, 1730708564,
              450926852, 1303135678, 1273398721, 587288402, 248421594),
    (50, 10): (1958948863, 575633267, 655816003, 1977864101, 93805469,
               1803345551, 49612559, 1899802599, 2013025619, 578962478),
    (50, 20): (1539989115, 691823909, 655816003, 1315102446, 1949668355,
               1923497586, 1805594913, 1861070898, 715643788, 464843328),
    (100, 5): (896678084, 1179439976, 1122278347, 416756875, 267829958,
               1835213917, 1328833962, 1418570761, 161033112, 304212574),
    (100, 10): (1539989115, 655816003, 960914243, 1915696806, 2013025619,
                1168140026, 1923497586, 167698528, 1528387973, 993794175),
    (100, 20): (450926852, 1462772409, 1021685265, 83696007, 508154254,
                1861070898, 26482542, 444956424, 2115448041, 118254244),
    (200, 10): (471503978, 1215892992, 135346136, 1602504050, 160037322,
                551454346, 519485142, 383947510, 1968171878, 540872513),
    (200, 20): (2013025619, 475051709, 914834335, 810642687, 1019331795,
                2056065863, 1342855162, 1325809384, 1988803007, 765656702),
    (500, 20): (1368624604, 450181436, 1927888393, 1759567256, 606425239,
                19268348, 1298201670, 2041736264, 379756761, 28837162),
}  # fmt: skip
_INSTANCES = [(*size, seed) for size, seeds in _SEEDS.items() for seed in seeds]


def generate_times(number: int) -> NDArray[np.int64]:
    """The processing times by job and machine. `number` is 21 for ta021."""
    if not 1 <= number <= len(_INSTANCES):
        raise InputError(f"there is no ta{number:03}: Taillard's instances are ta001 to ta{len(_INSTANCES)}")
    jobs, machines, state = _INSTANCES[number - 1]
    times = np.empty((jobs, machines), np.int64)
    for machine in range(machines):
        for job in range(jobs):
            state = state * _MULTIPLIER % _MODULUS
            times[job, machine] = 1 + state * _LONGEST_TIME // _MODULUS
    return times
