"""Builds the engine once, for the Python module and as an archive that LAMMPS plugins link."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pybind11.setup_helpers import Pybind11Extension, build_ext
from setuptools import setup

FLAGS = ["-O3", "-g0", "-Wextra", "-fno-wrapv", "-fopenmp", "-fno-math-errno", "-ffp-contract=fast"]
PLUGIN_FILES = ["lammps/*", "core/engine.hpp", "core/sites.hpp"]


def files(*patterns: str) -> list[str]:
    return [str(path) for pattern in patterns for path in sorted(Path("csrc").glob(pattern))]


class BuildEngine(build_ext):
    """Compiles in parallel, and puts what the LAMMPS plugin is built from into uqpot/lib."""

    def build_extension(self, ext: Pybind11Extension) -> None:
        def compile_one(source: str) -> str:
            (built,) = self.compiler.compile(
                [source],
                output_dir=self.build_temp,
                include_dirs=ext.include_dirs,
                extra_postargs=ext.extra_compile_args,
            )
            return str(built)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = dict(zip(ext.sources, pool.map(compile_one, ext.sources), strict=True))
        module = Path(self.get_ext_fullpath(ext.name))
        self.compiler.link_shared_object(
            list(objects.values()), str(module), extra_postargs=["-fopenmp"], target_lang="c++"
        )

        lib = module.parent / "lib"
        shutil.rmtree(lib, ignore_errors=True)
        engine = [objects[source] for source in files("core/*.cpp", "cpu/*.cpp")]
        self.compiler.create_static_lib(engine, "uqpot", output_dir=str(lib))
        for source in files(*PLUGIN_FILES):
            target = lib / Path(source).relative_to("csrc")
            target.parent.mkdir(exist_ok=True)
            shutil.copy(source, target)

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        shutil.rmtree("uqpot/lib", ignore_errors=True)
        shutil.copytree(Path(self.build_lib, "uqpot", "lib"), "uqpot/lib")


setup(
    ext_modules=[
        Pybind11Extension(
            "uqpot._native",
            files("cpu/*.cpp", "python/*.cpp", "core/*.cpp"),
            include_dirs=["csrc"],
            extra_compile_args=FLAGS,
            cxx_std=17,
        )
    ],
    cmdclass={"build_ext": BuildEngine},
)
