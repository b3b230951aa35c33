"""What every engine must do, in every placement. From a shell: `abreast conform BACKEND`. With pytest:

    @pytest.mark.parametrize("check", abreast.conformance.CHECKS)
    def test_my_engine(check):
        with abreast.conformance.Subject("my-engine") as subject:
            check(subject)

A failed check raises `AssertionError`, and one whose scene is refused `UnsupportedSceneError`.
"""

from abreast.conformance import conventions, isolation, motion, parameters
from abreast.conformance.subject import Subject

CHECKS = [
    check
    for module in (conventions, motion, isolation, parameters)
    for name, check in vars(module).items()
    if callable(check) and check.__module__ == module.__name__ and not name.startswith("_")
]

__all__ = ["CHECKS", "Subject"]
