from abreast.jit import building
from abreast.jit.codegen import Target
from abreast.jit.rows import Rows


def test_kernels_that_are_compiled_in_other_processes_are_the_same(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("ABREAST_CACHE", str(tmp_path))
    monkeypatch.setattr(building, "_WORTH_A_PROCESS", 0)
    caplog.set_level("INFO", "abreast")
    target = Target.host()
    sources = [target.source(lambda _, n=n: Rows(0, n).write(Rows(1, n).read())) for n in (1, 3, 2)]
    expected = [target.assemble(source) for source in sources]
    assemble, here = Target.assemble, []
    monkeypatch.setattr(Target, "assemble", lambda *job: here.append(job[1]) or assemble(*job))
    for _ in ("cold", "cached"):
        assert building.assembled("three copies", sources, target, threads=3) == expected
    assert here == [sources[1]]
    assert caplog.messages == ["Compiling three copies; later starts will find it in the cache."]
