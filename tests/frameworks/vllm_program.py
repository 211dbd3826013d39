"""usage: vllm_program.py MODULE. Runs a small model through vLLM's decorator, on the CPU."""

import importlib
import sys

import torch
import vllm.platforms
from vllm.platforms.cpu import CpuPlatform

# The wheel is for CUDA, and this check would ask for the CPU's build of Triton.
CpuPlatform.check_and_update_config = classmethod(lambda cls, config: None)
vllm.platforms._current_platform = CpuPlatform()

from vllm.compilation.counter import compilation_counter as counter  # noqa: E402
from vllm.compilation.decorators import support_torch_compile  # noqa: E402
from vllm.compilation.passes.pass_manager import FixFunctionalizationPass  # noqa: E402
from vllm.config import (  # noqa: E402
    CompilationConfig,
    CompilationMode,
    VllmConfig,
    set_current_vllm_config,
)
from vllm.forward_context import set_forward_context  # noqa: E402

importlib.import_module(sys.argv[1])
# This pass is for vLLM's own operators, whose library does not load without a driver.
FixFunctionalizationPass.__call__ = lambda self, graph: None


@support_torch_compile
class Model(torch.nn.Module):
    def __init__(self, **_):
        super().__init__()

    def forward(self, x: torch.Tensor):
        return torch.ops.mine.op(x @ x.T)


config = VllmConfig(compilation_config=CompilationConfig(mode=CompilationMode.VLLM_COMPILE))
config.compilation_config.mode = CompilationMode.VLLM_COMPILE
config.compilation_config.backend = "inductor"
config.compilation_config.compile_sizes = []
with set_current_vllm_config(config), set_forward_context({}, vllm_config=config):
    result = Model(vllm_config=config)(torch.ones(3, 2))
print("result:", result.tolist())
print("loaded:", counter.num_aot_artifacts_loaded, "saved:", counter.num_aot_artifacts_saved)
