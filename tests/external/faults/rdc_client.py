"""rdc_client.py ADDRESS: prints the time of asking, a GPU's id and its memory in use, for ever and across restarts."""

import sys
import time

import grpc
from client import Client, ok

UUID = 8
MEMORY_USED = 501

while True:
    try:
        rdc = Client(sys.argv[1])
        gpus = ok(rdc.GetAllDevices()).gpus
        rdc.watch(gpus, [UUID, MEMORY_USED], period=0.1)
        while True:
            for gpu in gpus:
                asked, name, used, again = (
                    time.monotonic(),
                    *(rdc.latest(gpu, field) for field in (UUID, MEMORY_USED, UUID)),
                )
                print(
                    *([asked, name.str, used.l_int] if used.status == 0 and name.str == again.str != "" else []),
                    flush=True,
                )
            ok(rdc.GetGpuGroupInfo(group_id=1))
            time.sleep(0.1)
    except (grpc.RpcError, AssertionError):
        print(flush=True)
        time.sleep(0.2)
