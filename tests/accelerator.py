"""A pretend accelerator with real values, on which the CUDA test bodies run without a card.

Its tensors keep their values in a CPU tensor. As on a card, an operation on two devices fails, and
NumPy cannot see them. It counts operations and what makes the host wait. It can round as TF32
does, or lack what Apple's MPS lacks. Registering it changes all of torch, so it needs a process of
its own: ``pytest --pretend-accelerator``.
"""

from collections import Counter, deque
from dataclasses import dataclass, field

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "pretend"
aten = torch.ops.aten
_COPIES = {aten._to_copy, aten.copy_}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_READS = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten.bincount}
_READS |= {aten._unique2, aten.unique_dim, aten.unique_consecutive, aten._linalg_svd}
_PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.baddbmm}
_PINNED = deque(maxlen=8)  # the addresses of the latest pinned tensors
_NOT_ON_MPS = {aten.take, aten._pdist_forward, aten._linalg_eigh}


@dataclass
class State:
    operations: Counter = field(default_factory=Counter)  # views aside, which launch nothing
    reads: int = 0
    blocking_uploads: int = 0
    tf32: bool = False
    like_mps: bool = False


state = State()


class Pretend(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if state.like_mps and held.dtype == torch.float64:
            raise TypeError("MPS has no float64.")
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, held.shape, **layout, dtype=held.dtype, device=f"{NAME}:0"
        )
        self.held = held
        return self

    def __repr__(self):
        return f"{NAME} {self.held!r}"

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"Can't convert a {NAME} tensor to numpy.")
        return self.detach().cpu().numpy()

    def __deepcopy__(self, memo):
        copied = self.detach().clone().requires_grad_(self.requires_grad)
        copied._is_param = getattr(self, "_is_param", False)
        return memo.setdefault(id(self), copied)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


class _Factories(TorchDispatchMode):
    """Catches the calls that name the device but hold none of its tensors."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


def _run(function, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    is_here, wanted = any(isinstance(t, Pretend) for t in tensors), kwargs.get("device")
    stays = is_here if wanted is None else wanted.type == NAME
    if function.overloadpacket in (aten.is_pinned, aten._pin_memory, aten.pin_memory):
        return False if function.overloadpacket is aten.is_pinned else _pinned(args[0])
    if not is_here and not stays:
        return function(*args, **kwargs)
    kind = function.overloadpacket
    if function.namespace == "pyg_ggae":  # as on a card, its torch code runs
        with _Factories():
            return function._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
    if state.like_mps and kind in _NOT_ON_MPS:
        raise NotImplementedError(f"MPS has no {kind}.")
    on_host = [t for t in tensors if not isinstance(t, Pretend) and t.dim()]
    if kind in _INDEXING:
        state.reads += any(index is not None and index.dtype == torch.bool for index in args[1])
        state.blocking_uploads += any(t is index for t in on_host for index in args[1])
        on_host = [t for t in on_host if not any(t is index for index in args[1])]
    if kind in _COPIES and stays and on_host:
        is_unawaited = kwargs.get("non_blocking") and on_host[0].data_ptr() in _PINNED
        state.blocking_uploads += not is_unawaited
    if is_here and on_host and kind not in _COPIES:
        raise RuntimeError(f"{function} got tensors on both {NAME} and the CPU.")
    stays = isinstance(args[0], Pretend) if kind is aten.copy_ else stays
    state.reads += kind in _READS or not stays
    state.operations[kind.__name__] += not function.is_view

    plain, options = tree_map_only(Pretend, lambda t: t.held, (args, kwargs))
    if wanted is not None:
        options = {**options, "device": torch.device("cpu")}
    if state.tf32 and kind in _PRODUCTS:
        plain = (*plain[:-2], *map(_as_tf32, plain[-2:]))
    out = function(*plain, **options)
    if not stays:
        return out
    out = tree_map(lambda t: Pretend(t) if isinstance(t, torch.Tensor) else t, out)
    return return_and_correct_aliasing(function, args, kwargs, out)


def _pinned(values):
    copy = values.clone()
    _PINNED.append(copy.data_ptr())
    return copy


def _as_tf32(matrix):
    if matrix.dtype != torch.float32:
        return matrix
    return ((matrix.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def register():
    """Makes ``torch.device("pretend")`` work for the rest of the process."""
    _setup_privateuseone_for_python_backend(NAME)
    torch.autograd.set_multithreading_enabled(False)
    _Factories().__enter__()
    # torch.tensor(..., device=) turns modes off, and so comes here.
    register.library = library = torch.library.Library("aten", "IMPL")

    def empty(size, stride, dtype=None, **_):
        return Pretend(torch.empty_strided(size, stride, dtype=dtype))

    def copy(source, target, non_blocking=False):
        target.held.copy_(source)
        return target

    library.impl("empty_strided", empty, "PrivateUse1")
    library.impl("_copy_from", copy, "PrivateUse1")
