"""Builds the engine once, for the Python module and as an archive that LAMMPS plugins link."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pybind11.setup_helpers import Pybind11Extension, build_ext
from setuptools import setup

FLAGS = ["-O3", "-g0", "-Wextra", "-fno-wrapv", "-fopenmp", "-fno-math-errno", "-ffp-contract=fast"]
PLUGIN_FILES = [
    "lammps/*",
    "core/geometry/*.hpp",
    "core/guard/*.hpp",
    *(f"core/long_range/{name}.hpp" for name in ("far", "field", "ranks")),
    *(f"core/{name}.hpp" for name in ("engine", "device_potential", "doubt", "exchange", "sites")),
]


def files(*patterns: str) -> list[str]:
    return [str(path) for pattern in patterns for path in sorted(Path("csrc").glob(pattern))]


def cuda_command(library: Path) -> list[str] | None:
    """UQPOT_CUDA is 1 to require CUDA, 0 to leave it out, or unset to build it if nvcc is found."""
    switch, nvcc = os.environ.get("UQPOT_CUDA", ""), shutil.which(os.environ.get("CUDACXX", "nvcc"))
    if switch not in ("", "0", "1"):
        raise SystemExit(f"UQPOT_CUDA must be 0, 1 or unset, and is {switch!r}.")
    if switch == "1" and nvcc is None:
        raise SystemExit("UQPOT_CUDA is 1, but nvcc is not on PATH and CUDACXX does not name it.")
    if switch == "0" or nvcc is None:
        return None
    targets = os.environ.get("UQPOT_CUDA_ARCHS", "80 90").split()
    codes = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in targets]
    newer = f"-gencode=arch=compute_{targets[-1]},code=compute_{targets[-1]}"  # PTX, for later GPUs
    flags = "-std=c++17 -O3 -shared --expt-relaxed-constexpr -Xcompiler=-fPIC,-fvisibility=hidden"
    return [
        nvcc,
        *flags.split(),
        "--resource-usage",
        *codes,
        newer,
        "-Icsrc",
        "csrc/cuda/backend.cu",
        "-o",
        str(library),
    ]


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

        module = Path(self.get_ext_fullpath(ext.name))
        lib = module.parent / "lib"
        shutil.rmtree(lib, ignore_errors=True)
        lib.mkdir(parents=True)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            command = cuda_command(lib / "libuqpot_cuda.so")
            cuda = command and pool.submit(subprocess.run, command, capture_output=True, text=True)
            objects = dict(zip(ext.sources, pool.map(compile_one, ext.sources), strict=True))
        if cuda:
            said = cuda.result().stdout + cuda.result().stderr
            if cuda.result().returncode != 0:
                raise SystemExit(f"{said}\nnvcc failed. To install without CUDA, set UQPOT_CUDA=0.")
            (lib / "cuda_resources.txt").write_text(said)  # each kernel's registers and spills
        self.compiler.link_shared_object(
            list(objects.values()),
            str(module),
            extra_postargs=["-fopenmp", "-ldl"],
            target_lang="c++",
        )

        engine = [objects[source] for source in files("core/**/*.cpp", "cpu/*.cpp")]
        self.compiler.create_static_lib(engine, "uqpot", output_dir=str(lib))
        for source in files(*PLUGIN_FILES):
            target = lib / Path(source).relative_to("csrc")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        shutil.rmtree("uqpot/lib", ignore_errors=True)
        shutil.copytree(Path(self.build_lib, "uqpot", "lib"), "uqpot/lib")


setup(
    ext_modules=[
        Pybind11Extension(
            "uqpot._native",
            files("cpu/*.cpp", "python/*.cpp", "core/**/*.cpp"),
            include_dirs=["csrc"],
            extra_compile_args=FLAGS,
            cxx_std=17,
        )
    ],
    cmdclass={"build_ext": BuildEngine},
)
