"""A GPU for machines without one.

Everything is computed on the processor. A tensor's storage carries a tag that says which device
it would be on, and whatever a real device would refuse is refused. This shows mix-ups of devices.
It cannot show autocast, cuDNN or NCCL.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
MEMORY = 2**30  # bytes
# These take tensors from two devices, and return nothing that needs a tag.
CROSSING = (Tensor.copy_, Tensor.data.__set__, torch._has_compatible_shallow_copy_type)


def device_of(tensor):
    return getattr(tensor.untyped_storage(), "simulated_device", tensor.device)


def tensors_in(values):
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


class SimulatedGpu(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.current = 0
        """The index that a bare "cuda" stands for."""
        self.operations = 0
        """How many results were computed on the device."""
        self.largest_download = 0
        """The most values that went to the processor at once."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func == Tensor.device.__get__:
            return device_of(args[0])
        for kind in ("cpu", "cuda", "mps"):
            if func == getattr(Tensor, f"is_{kind}").__get__:
                return device_of(args[0]).type == kind
        if func in CROSSING or func is torch._C._nn._parse_to:
            return func(*args, **kwargs)
        if func is Tensor.to:
            return self._to(*args, **kwargs)
        if func is Tensor.cpu:
            return self._to(args[0], CPU)
        if func is Tensor.cuda:
            return self._to(args[0], args[1] if args[1:] and args[1] is not None else "cuda")

        kwargs.pop("pin_memory", None)
        device = self._common_device(func, args, kwargs)
        if func in (Tensor.numpy, Tensor.__array__) and device != CPU and not kwargs.get("force"):
            raise TypeError(f"can't convert {device} device type tensor to numpy")
        if kwargs.get("device") is not None:
            device = self._resolved(kwargs["device"])
            kwargs["device"] = CPU if device.type == self.kind else device
            if func in (torch.as_tensor, torch.asarray):  # which may share their input's memory
                return self._placed(func(*args, **kwargs).clone(), device)
        if device.type == self.kind and kwargs.get("generator") is not None:
            raise RuntimeError(f"Expected a '{self.kind}' device type for generator")
        output = func(*args, **kwargs)
        return self._placed(output, device)

    def _resolved(self, device):
        device = torch.device(device)
        bare = device.type == self.kind and device.index is None
        return torch.device(self.kind, self.current) if bare else device

    def _to(self, tensor, *args, copy=False, **kwargs):
        source = device_of(tensor)
        if args and isinstance(args[0], Tensor):
            args = (device_of(args[0]), args[0].dtype)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        device = source if device is None else self._resolved(device)
        if source.type == self.kind and device == CPU:
            self.largest_download = max(self.largest_download, tensor.numel())
        moved = tensor.to(
            CPU if device.type == self.kind else device,
            dtype,
            copy=copy or device != source,
            memory_format=layout or torch.preserve_format,
        )
        return self._placed(moved, device)

    def _common_device(self, func, args, kwargs):
        operands = tensors_in((args, kwargs))
        if func in (Tensor.__getitem__, Tensor.__setitem__):
            # Indices may be on the processor. Without any, an assignment is a plain copy.
            indices = tensors_in(args[1])
            values = tensors_in(args[2:]) if indices else []
            operands = [args[0], *(each for each in indices if device_of(each) != CPU), *values]
        # A single number on the processor goes with any device.
        devices = {device_of(each) for each in operands if each.ndim or device_of(each) != CPU}
        if len(devices) > 1:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {func.__name__} got "
                f"{' and '.join(sorted(map(str, devices)))}"
            )
        return devices.pop() if devices else CPU

    def _placed(self, output, device):
        if device.type == self.kind:
            for tensor in tensors_in(output):
                if self.kind == "mps" and tensor.dtype in (torch.float64, torch.complex128):
                    raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
                tensor.untyped_storage().simulated_device = device
                self.operations += 1
        return output

    @contextmanager
    def selecting(self, device):
        """Stands in for `torch.cuda.device`."""
        with patch.object(self, "current", getattr(device, "index", device)):
            yield


class FinishedEvent:
    """Stands in for `torch.Event`. All work is done by the time that a call returns."""

    def __init__(self, *args, **kwargs):
        self.record = self.synchronize = lambda: None


@contextmanager
def simulated_gpu(kind="cuda", count=1):
    """While this is entered, torch has `count` devices of the kind "cuda", or one of "mps"."""
    gpu = SimulatedGpu(kind)
    answers = {
        "cuda": {
            "torch.backends.cudnn.is_acceptable": lambda _: False,
            "torch.cuda.is_available": lambda: True,
            "torch.cuda.device_count": lambda: count,
            "torch.cuda.current_device": lambda: gpu.current,
            "torch.cuda.device": gpu.selecting,
            "torch.cuda.get_device_capability": lambda *_: (8, 0),
            "torch.cuda.get_device_name": lambda *_: "Simulated GPU",
            "torch.cuda.is_bf16_supported": lambda *_, **__: True,
            "torch.cuda.is_current_stream_capturing": lambda: False,
            "torch.cuda.mem_get_info": lambda *_: (MEMORY, MEMORY),
            "torch.cuda.manual_seed": lambda _: None,
            "torch.cuda.synchronize": lambda *_: None,
        },
        "mps": {
            "torch.Event": FinishedEvent,
            "torch.backends.mps.is_available": lambda: True,
            "torch.mps.recommended_max_memory": lambda: MEMORY,
            "torch.mps.current_allocated_memory": lambda: 0,
            "torch.mps.driver_allocated_memory": lambda: 0,
            "torch.mps.empty_cache": lambda: None,
            "torch.mps.synchronize": lambda: None,
        },
    }
    with ExitStack() as patches:
        for name, answer in answers[kind].items():
            patches.enter_context(patch(name, answer))
        with gpu:
            yield gpu
