"""A device that is not the host, without a GPU. It computes on the CPU, and counts what it does."""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
DEVICE = torch.device("meta")

# A GPU must finish its work before these can return.
_WAITS = {
    *(aten._local_scalar_dense, aten.nonzero, aten.bincount, aten._unique2, aten.unique_dim),
    *(aten.masked_select, aten.equal, aten._linalg_check_errors, aten.repeat_interleave),
}
_TAKE_HOST_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class OnDevice(torch.Tensor):
    """A tensor that claims to be on `DEVICE`, and keeps its values in `host`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=DEVICE, **layout
        )
        tensor.host = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return Counts().__torch_dispatch__(operator, types, args, kwargs)

    def tolist(self):
        return self.cpu().tolist()

    def __deepcopy__(self, memo):
        twin = self.detach().clone()
        return torch.nn.Parameter(twin) if isinstance(self, torch.nn.Parameter) else twin

    def __repr__(self):
        return f"OnDevice({self.host})"


class Counts(TorchDispatchMode):
    """Within this, `to(DEVICE)` works. Mixing devices fails as it would on CUDA."""

    def __init__(self):
        super().__init__()
        self.operators = Counter()  # those that ran on the device, by name
        self.waits = Counter()  # those for which the host had to wait
        self.uploads = []  # the tensors that went to the device
        self.doubles = set()  # the operators that made float64 there

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        kind = operator.overloadpacket
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if any(each.is_meta and not isinstance(each, OnDevice) for each in tensors):
            return operator(*args, **kwargs)  # true meta tensors, which have no values
        here = [each for each in tensors if isinstance(each, OnDevice)]
        hosted = [each for each in tensors if not isinstance(each, OnDevice) and each.ndim]
        target = args[0].device if kind is aten.copy_ else kwargs.get("device")
        goes_there = target == DEVICE if target else bool(here)
        if not here and not goes_there:
            return operator(*args, **kwargs)

        if goes_there and hosted:
            assert kind in {aten._to_copy, aten.copy_, *_TAKE_HOST_INDICES}, f"{kind} mixes devices"
            assert kind not in _TAKE_HOST_INDICES or args[0].is_meta, f"{kind} mixes devices"
            self.uploads += hosted
        by_mask = kind is aten.index and any(each.dtype == torch.bool for each in here[1:])
        is_download = not goes_there and kind in (aten._to_copy, aten.copy_)
        if kind in _WAITS or by_mask or is_download:
            self.waits[kind.__name__] += 1
        if not operator.is_view:
            self.operators[kind.__name__] += 1

        if kwargs.get("device") == DEVICE:
            kwargs["device"] = torch.device("cpu")
        args, kwargs = tree_map_only(OnDevice, lambda each: each.host, (args, kwargs))
        result = operator(*args, **kwargs)
        known = {id(each.host): each for each in here}  # an in-place operator returns one of these

        def moved(each):
            if not isinstance(each, torch.Tensor) or not goes_there:
                return each
            if each.dtype == torch.float64:
                self.doubles.add(kind.__name__)
            if id(each) in known and not operator.is_view and each.shape == known[id(each)].shape:
                return known[id(each)]
            return OnDevice(each)

        return tree_map(moved, result)


class Literals(torch.overrides.TorchFunctionMode):
    """Makes tensors of Python's lists on the host, since `DEVICE` would drop their values."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        is_literal = function in (torch.tensor, torch.as_tensor) and not torch.is_tensor(args[0])
        if is_literal and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if function is torch.Tensor.new_tensor and isinstance(args[0], OnDevice):
            return torch.tensor(args[1], dtype=args[0].dtype).to(DEVICE)
        is_indexing = function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__)
        if is_indexing and isinstance(args[0], OnDevice) and isinstance(args[1], list):
            return function(args[0], torch.tensor(args[1]), *args[2:])
        return function(*args, **kwargs)


def counted(work):
    """The result of `work`, and its `Counts`."""
    with Literals(), Counts() as counts:
        return work(), counts
