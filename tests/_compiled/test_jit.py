import numba

from wilks._compiled import jit as jit_module


def test_compiles_without_a_cache_when_no_folder_is_writable(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])

    @jit_module.jit("float64(float64)")
    def double(x):
        return 2 * x

    assert double(2.0) == 4.0


def test_a_change_in_any_kernel_source_misses_the_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def hits(digest):
        monkeypatch.setattr(jit_module, "_source_digest", lambda family: digest)

        @jit_module.jit("float64(float64)")
        def double(x):
            return 2 * x

        return sum(double.stats.cache_hits.values())

    assert [hits("old"), hits("old"), hits("new")] == [0, 1, 0]
