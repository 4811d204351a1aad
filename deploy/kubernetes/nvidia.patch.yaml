# Has NVIDIA's container runtime put the node's driver libraries in the pod, without allocating a GPU to it.
spec:
  template:
    spec:
      runtimeClassName: nvidia
      containers:
        - name: accelmon
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "utility,compute"}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
