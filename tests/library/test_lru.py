from hypothesis import given
from hypothesis import strategies as st

from vox_tts.utils.lru import LruCache


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 12)), max_size=40))
def test_the_most_recent_values_that_fit_are_kept(uses):
    """A size of 0 only looks the key up."""
    cache = LruCache(10, size=len)
    kept = {}
    for key, size in uses:
        if size:
            kept.pop(key, None)
            kept[key] = cache.put(key, "x" * size)
            while sum(map(len, kept.values())) > 10:
                del kept[next(iter(kept))]
        elif key in kept:
            kept[key] = kept.pop(key)
        assert cache.find(key) == kept.get(key)
    assert [cache.find(key) for key in range(6)] == [kept.get(key) for key in range(6)]
