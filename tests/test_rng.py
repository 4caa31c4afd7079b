import numpy as np
from scipy import stats

from mpiqdcsg import rng


def normals(count, first=0, seed=0, purpose="test", agent=0, k=0):
    out = np.empty(count)
    rng.fill_normal(rng.stream(rng.key(seed, purpose), agent, k), first, out)
    return out


def test_words_are_splitmix64():
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [rng.word(1234567, j) for j in range(3)] == expected


def test_distributions():
    uniforms = np.empty(200_000)
    rng.fill_uniform(1, np.array([2]), 3, 0, uniforms[None])
    assert stats.kstest(uniforms, "uniform").pvalue > 0.001
    z = normals(1_000_000)
    assert stats.kstest(z, "norm").pvalue > 0.001
    assert abs(stats.kurtosis(z)) < 0.02
    assert 30 < (abs(z) > 4).sum() < 100  # 63 are expected
    assert abs(np.corrcoef(z[::2] ** 2, z[1::2] ** 2)[0, 1]) < 0.006


def test_normals_are_box_and_mullers():
    u = np.empty(100_000)
    rng.fill_uniform(rng.key(0, "test"), np.array([0]), 0, 0, u[None])
    pairs = np.sqrt(-2 * np.log(1 - u[::2])) * np.exp(2j * np.pi * (u[1::2] - 0.5))
    np.testing.assert_allclose(normals(100_000), pairs.view(float), rtol=0, atol=1e-11)


def test_every_part_of_the_key_gives_an_unrelated_stream():
    base = normals(20_000)
    for change in ({"seed": 1}, {"purpose": "other"}, {"agent": 1}, {"k": 1}):
        other = normals(20_000, **change)
        assert abs(np.corrcoef(base, other)[0, 1]) < 0.03
        assert not np.intersect1d(base, other).size


def test_a_stream_can_be_read_in_slices():
    assert np.array_equal(normals(101), np.concatenate([normals(64), normals(37, first=64)]))
