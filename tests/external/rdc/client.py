"""A grpcio client made from a .proto file: the vendor's where a variable names it, otherwise ours."""

import functools
import os
import tempfile
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

OUR_PROTO = Path(__file__).resolve().parents[3] / "host/server/proto/rdc.proto"
TIMEOUT = 120


@functools.cache
def methods(variable):
    proto = Path(os.environ.get(variable) or OUR_PROTO)
    with tempfile.NamedTemporaryFile() as out:
        if protoc.main(["protoc", f"-I{proto.parent}", f"--descriptor_set_out={out.name}", proto.name]):
            raise RuntimeError(f"cannot compile {proto}")
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    services = pool.FindFileByName(file.name).services_by_name.values()
    return {method.name: method for service in services for method in service.methods}


class Client:
    """Every call is a method that takes the request's fields, such as `GetDeviceAttributes(gpu_index=0)`."""

    def __init__(self, address, proto_variable="ACCELMON_RDC_PROTO", credentials=None, as_library=False):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        if as_library:
            options.append(("grpc.primary_user_agent", "grpc-c++/1.59.1"))
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        self.methods = methods(proto_variable)

    def __getattr__(self, name):
        method = self.methods[name]
        request, reply = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
        path = f"/{method.containing_service.full_name}/{name}"
        stub = self.channel.unary_unary(path, request.SerializeToString, reply.FromString)
        setattr(self, name, lambda **fields: stub(request(**fields), timeout=TIMEOUT))
        return getattr(self, name)

    def group(self, *gpus):
        group = ok(self.CreateGpuGroup(type=1, group_name="test")).group_id
        for gpu in gpus:
            ok(self.AddToGpuGroup(group_id=group, gpu_index=gpu))
        return group

    def watch(self, gpus, fields, period=0.01, age=3600, samples=1000):
        """Returns the pair of group ids, as keyword arguments."""
        field_group = ok(self.CreateFieldGroup(field_ids=fields, field_group_name="test")).field_group_id
        pair = {"group_id": self.group(*gpus), "field_group_id": field_group}
        ok(self.WatchFields(**pair, update_freq=int(period * 1e6), max_keep_age=age, max_keep_samples=samples))
        return pair

    def latest(self, gpu, field):
        return self.GetLatestFieldValue(gpu_index=gpu, field_id=field)

    def history(self, gpu, field, since=0):
        while (sample := self.GetFieldSince(gpu_index=gpu, field_id=field, since_time_stamp=since)).status == 0:
            assert since <= sample.ts < sample.next_since_time_stamp, sample
            since = sample.next_since_time_stamp
            yield sample


def ok(reply):
    assert reply.status == 0, reply
    return reply
