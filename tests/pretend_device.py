"""A pretend CUDA or MPS device, with which the device code is tested on a machine that has neither.

All arithmetic runs on the CPU. A flag on a tensor's storage says that it is "on the device". Such a tensor
reports `cuda:0` or `mps:0`, passes the flag on to its results, and refuses what a real one refuses. The
device has its own random numbers, and notes each call that would make the host wait for it.

It sees only calls made from Python, outside backward passes. It says nothing about speed, rounding, memory,
NCCL or torch.compile.
"""

import traceback
from contextlib import ExitStack
from unittest import mock

import lightning_fabric
import pytorch_lightning
import torch
from torch import Tensor
from torch._C import _functorch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode

HOST = torch.device("cpu")
# Storages by address, which a weak reference keeps from being reused. torch 2.6 loses attributes set on them.
_FLAGGED = {}


def _names(text):
    return frozenset(text.split())


_PASSED_THROUGH = _names("__set__ _has_compatible_shallow_copy_type __reduce_ex__ backward device")
_CONSTRUCTORS = _names("tensor as_tensor asarray")
_INDEXING = _names("__getitem__ __setitem__ index_put index_put_")
_TAKE_NO_HOST_SCALAR = _names("cat stack gather index_select dot matmul")
_FLOAT_ONLY_ON_CUDA = _names("matmul __matmul__ mm bmm mv dot addmm addmm_ linear")
# The host needs a value, or the result's shape depends on one.
_WAITING = _names(
    "item tolist __bool__ __int__ __float__ __index__ __format__ __contains__ equal allclose "
    "nonzero unique masked_select bincount"
)
_RANDOM = _names(
    "rand randn randint randperm rand_like randn_like randint_like random_ normal normal_ uniform_ "
    "exponential_ bernoulli bernoulli_ multinomial dropout dropout2d gumbel_softmax"
)
# As of torch 2.6, the oldest that the package supports.
_MISSING_ON_MPS = _names("index_copy index_copy_ linalg_qr linalg_eig linalg_eigh kthvalue mode")


class PretendDevice(TorchFunctionMode):
    """Within `with PretendDevice("cuda"):`, Lightning finds one accelerator of that kind."""

    def __init__(self, kind):
        super().__init__()
        _FLAGGED.clear()
        self.device = torch.device(kind, 0)
        self.waits = None
        """Set it to a list, to collect the calls that make the host wait, with their places."""
        self._generator = torch.Generator()
        self._generator.seed()  # so that a draw which nobody seeded cannot be repeated

    def __enter__(self):
        self._patches = ExitStack()
        for patch in self._make_patches():
            self._patches.enter_context(patch)
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._patches.close()

    def _make_patches(self):
        kind, generator, start_autocast = self.device.type, self._generator, torch.autocast.__init__
        answers = {"is_available": True, "auto_device_count": 1, "parse_devices": [0]}
        answers |= {
            "get_parallel_devices": [self.device],
            "setup": None,
            "setup_device": None,
            "teardown": None,
        }
        methods = {name: staticmethod(_returning(answer)) for name, answer in answers.items()}
        for package in (pytorch_lightning, lightning_fabric):
            accelerator = getattr(package.accelerators, f"{kind.upper()}Accelerator")
            yield mock.patch.multiple(accelerator, create=True, **methods)
        yield mock.patch.multiple(
            getattr(torch, kind),
            manual_seed=generator.manual_seed,
            get_rng_state=lambda *_: generator.get_state(),
            set_rng_state=lambda state, *_: generator.set_state(state),
        )
        if kind == "cuda":
            yield mock.patch.multiple(
                torch.cuda,
                mem_get_info=_returning((2**33, 2**33)),
                get_device_name=_returning("pretend GPU"),
                is_bf16_supported=_returning(True),
            )

        def autocast_on_host(context, device_type, *args, **kwargs):
            start_autocast(context, "cpu", *args, **kwargs)

        yield mock.patch.object(torch.autocast, "__init__", autocast_on_host)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            return self._attribute(function, *args)
        if name in _PASSED_THROUGH:
            return function(*args, **kwargs)
        if name == "_parse_to":
            return self._destination(*args, **kwargs)
        if name in ("to", "type_as"):
            return self._move(*args, **kwargs)
        if name in ("cpu", "cuda"):
            return self._move(args[0], HOST if name == "cpu" else self.device)
        return self._compute(function, name, args, kwargs)

    def _attribute(self, getter, tensor):
        field = getter.__self__.__name__
        if field == "device":
            return self.device if _is_flagged(tensor) else getter(tensor)
        if field in ("is_cpu", "is_cuda", "is_mps") and _is_flagged(tensor):
            return field == f"is_{self.device.type}"
        value = getter(tensor)
        return self._flag(value) if isinstance(value, Tensor) and _is_flagged(tensor) else value

    def _destination(self, *args, **kwargs):
        if args and isinstance(model := args[0], Tensor):
            args = (self.device if _is_flagged(model) else model.device, model.dtype, *args[1:])
        return torch._C._nn._parse_to(*args, **kwargs)

    def _move(self, tensor, *args, copy=False, **kwargs):
        device, dtype, non_blocking, layout = self._destination(*args, **kwargs)
        leaves = _is_flagged(tensor)
        arrives = leaves if device is None else device.type != "cpu"
        if leaves != arrives and not non_blocking:
            self._wait("upload" if arrives else "download")
        result = tensor.to(
            dtype or tensor.dtype,
            copy=copy or leaves != arrives,
            memory_format=layout or torch.preserve_format,
        )
        if leaves:
            self._check_dtype(result)  # the conversion happens on the device
        return self._flag(result) if arrives else result

    def _compute(self, function, name, args, kwargs):
        given = _tensors_in([*args, *kwargs.values()])
        on_host = [tensor for tensor in given if not _is_flagged(tensor)]
        runs_on_device = len(on_host) < len(given)
        if (asked := kwargs.get("device")) is not None and torch.device(asked).type != "meta":
            kwargs = {**kwargs, "device": HOST}
            if name in _CONSTRUCTORS:
                result = function(*args, **kwargs)
                return self._move(self._flag(result) if runs_on_device else result, asked)
            runs_on_device = torch.device(asked).type != "cpu"
        elif name in _CONSTRUCTORS and not isinstance(args[0], Tensor):
            runs_on_device = False
        elif runs_on_device:
            self._check_support(name, args)
            self._check_placement(name, args, kwargs, on_host)
        if not runs_on_device or name == "copy_":
            return function(*args, **kwargs)
        result = self._draw(function, args, kwargs) if name in _RANDOM else function(*args, **kwargs)
        for tensor in _tensors_in([result]):
            if not any(_storage(tensor) is _storage(argument) for argument in on_host):
                self._flag(tensor)
        return result

    def _check_support(self, name, args):
        if name in ("numpy", "__array__"):
            raise TypeError(f"A tensor on {self.device} cannot become a NumPy array.")
        if self.device.type == "cuda":
            if name in _FLOAT_ONLY_ON_CUDA and not args[0].is_floating_point():
                raise RuntimeError(f"CUDA has no {name} for {args[0].dtype}.")
        elif name in _MISSING_ON_MPS:
            raise NotImplementedError(f"MPS has no {name}.")
        elif name == "batch_norm" and args[0].requires_grad and not args[0].is_contiguous():
            raise RuntimeError("On MPS, batch norm gives wrong gradients for channels-last inputs.")

    def _check_placement(self, name, args, kwargs, on_host):
        if name in _WAITING or (name == "where" and len(args) == 1):
            self._wait(name)
        if name in ("copy_", "__setitem__") and not _is_flagged(args[0]):
            self._check_dtype(args[0])  # MPS would convert before it copies to the host
        if name == "copy_":
            misplaced = False
            if on_host and not kwargs.get("non_blocking"):
                self._wait("upload" if _is_flagged(args[0]) else "download")
        elif name in _INDEXING:
            misplaced = self._is_indexing_misplaced(args[0], _tensors_in(args[1:2]), _tensors_in(args[2:]))
        else:
            changes_first = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
            misplaced = any(
                tensor.ndim or name in _TAKE_NO_HOST_SCALAR or (changes_first and tensor is args[0])
                for tensor in on_host
            )
        if misplaced:
            raise RuntimeError(f"{name} needs all its tensors on one device, and got {self.device} and cpu.")

    def _is_indexing_misplaced(self, target, indices, values):
        for index in indices:
            if index.ndim and not _is_flagged(index):
                self._wait("upload")
            elif _is_flagged(index) and (index.dtype == torch.bool or index.ndim == 0):
                self._wait("indexing by a mask or a scalar")
        indices = [index for index in indices if index.ndim]
        if not _is_flagged(target) and any(map(_is_flagged, indices)):
            return True
        # Assigning to a slice copies between devices. Assigning through indices does not.
        return bool(indices) and any(
            value.ndim and _is_flagged(value) != _is_flagged(target) for value in values
        )

    def _draw(self, function, args, kwargs):
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"A draw on {self.device} cannot use a generator of the CPU.")
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self._generator.get_state())
            result = function(*args, **kwargs)
            self._generator.set_state(torch.get_rng_state())
        return result

    def _flag(self, tensor):
        if not _is_flagged(tensor):
            self._check_dtype(tensor)
            _FLAGGED[_storage(tensor)._cdata] = StorageWeakRef(_storage(tensor))
        return tensor

    def _check_dtype(self, tensor):
        if self.device.type == "mps" and tensor.dtype == torch.float64:
            raise TypeError("MPS has no float64.")

    def _wait(self, reason):
        if self.waits is not None:
            caller = next(
                frame for frame in reversed(traceback.extract_stack()) if frame.filename != __file__
            )
            self.waits.append((reason, f"{caller.filename}:{caller.lineno}"))


def _returning(value):
    return lambda *args, **kwargs: value


def _storage(tensor):
    while _functorch.is_functorch_wrapped_tensor(tensor):  # as under vmap, which has no storage of its own
        tensor = _functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def _is_flagged(tensor):
    return _storage(tensor)._cdata in _FLAGGED


def _tensors_in(values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors_in(value)
    return found
