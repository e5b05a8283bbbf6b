"""The figures printed in "Explainability for fair machine learning"."""

from benchmarks.reproduce.splits import ADULT, DATED, ODDS, PARITY

BOUNDS = (0.1, 0.08, 0.06, 0.04, 0.02, 0.01, 0.005)

# Tables 1 and 2: accuracy in percent at each bound, or None where no run met it.
ACCURACY = {
    (PARITY, ADULT): {
        "Agarwal": (84.71, 84.32, 83.94, 83.82, 83.29, 83.29, None),
        "Agarwal, perturbed": (84.69, 84.43, 83.82, 83.82, 83.35, 83.23, None),
        "Zhang": (84.65, 84.18, 84.06, 83.58, 83.18, 83.15, 83.15),
        "Zhang, perturbed": (84.74, 84.48, 83.78, 83.61, 83.14, 82.99, 82.96),
        "Feldman": (84.69, 84.35, 84.12, 83.67, 83.32, 83.30, 83.01),
    },
    (PARITY, DATED): {
        "Agarwal": (74.05, 74.05, 73.77, 73.67, 73.11, 73.11, 73.01),
        "Agarwal, perturbed": (74.24, 74.24, 73.86, 73.86, 73.20, 72.73, 72.73),
        "Zhang": (75.19, 75.19, 75.19, 74.62, 74.15, 74.15, 74.15),
        "Zhang, perturbed": (74.24, 74.24, 74.24, 73.30, 73.30, 73.20, 72.73),
        "Feldman": (74.81, 74.81, 74.81, 74.24, 74.24, 73.20, 72.35),
    },
    (ODDS, ADULT): {
        "Agarwal": (85.32, 85.32, 85.13, 84.30, 84.18, None, None),
        "Agarwal, perturbed": (85.43, 85.43, 85.31, 84.34, 84.21, None, None),
        "Zhang": (85.13, 85.04, 85.04, 84.86, 84.33, 75.43, 75.43),
        "Zhang, perturbed": (85.26, 85.11, 85.06, 84.97, 84.23, 83.53, None),
        "Hardt": (82.77,) * 7,
    },
    (ODDS, DATED): {
        "Agarwal": (75.19, 75.19, 74.05, 74.05, 73.86, 73.39, 73.39),
        "Agarwal, perturbed": (74.43, 74.43, 74.43, 73.86, 73.39, 73.39, 73.39),
        "Zhang": (74.62, 74.62, 74.62, 74.62, 74.62, 73.48, 53.12),
        "Zhang, perturbed": (74.34, 74.34, 74.34, 74.34, 73.48, 72.44, 72.44),
        "Hardt": (71.31, 71.31, 71.31, 70.45, 68.75, None, None),
    },
}

# Table 4: the runs whose gap fell in each interval.
INTERVALS = ((0.05, 0.1), (0.025, 0.05), (0.01, 0.025), (0, 0.01))
COUNTS = {
    (PARITY, ADULT): {
        "Perturbed": (423, 201, 146, 103),
        "Zhang": (550, 281, 168, 183),
        "Adel": (606, 214, 117, 39),
    },
    (PARITY, DATED): {
        "Perturbed": (4009, 2548, 1956, 1459),
        "Zhang": (2776, 2771, 2526, 2892),
        "Adel": (10015, 3157, 1482, 945),
    },
    (ODDS, ADULT): {
        "Perturbed": (509, 1083, 231, 76),
        "Zhang": (384, 1140, 278, 112),
        "Adel": (1554, 1902, 334, 14),
    },
    (ODDS, DATED): {
        "Perturbed": (3125, 2761, 2854, 3228),
        "Zhang": (1986, 2381, 3437, 4087),
        "Adel": (6421, 6827, 6330, 3756),
    },
}

# Section 3.2 and appendix A.3, before and after the suppression attack.
SUPPRESSION = {
    "Decisions that agree with the original's, %": "over 98.5",
    "Accuracy, %": "unchanged",
    "Gap in parity": "0.193, then 0.184",
}
