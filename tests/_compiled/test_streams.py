import numpy as np
from scipy import stats

from wilks._compiled.streams import generator


def test_a_key_always_gives_the_same_stream():
    assert generator(7, 3).random(5).tolist() == generator(7, 3).random(5).tolist()


def test_neighbouring_keys_are_independent():
    draws = np.array([[generator(seed, i).random() for i in range(60)] for seed in range(60)])
    assert len(np.unique(draws)) == draws.size
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    assert abs(np.corrcoef(draws[:, 1:].ravel(), draws[:, :-1].ravel())[0, 1]) < 0.06
    assert abs(np.corrcoef(draws[1:].ravel(), draws[:-1].ravel())[0, 1]) < 0.06
