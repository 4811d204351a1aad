"""server.py SOCKET FILE: a kubelet that lists the pods in a JSON file, and hangs while there is no such file."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from client import methods
from google.protobuf import json_format, message_factory

os.environ.setdefault("ACCELMON_KUBELET_PROTO", str(Path(__file__).with_name("api.proto")))
LIST = methods("ACCELMON_KUBELET_PROTO")["List"]
PODS = Path(sys.argv[2])


def list_pods(_request, _context):
    while not PODS.exists():
        time.sleep(0.05)
    return json_format.Parse(PODS.read_text(), message_factory.GetMessageClass(LIST.output_type)()).SerializeToString()


handlers = {LIST.name: grpc.unary_unary_rpc_method_handler(list_pods)}
server = grpc.server(
    ThreadPoolExecutor(16), [grpc.method_handlers_generic_handler(LIST.containing_service.full_name, handlers)]
)
server.add_insecure_port(f"unix:{sys.argv[1]}")
server.start()
server.wait_for_termination()
