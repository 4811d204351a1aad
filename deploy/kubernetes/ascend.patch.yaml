# Puts the node's Ascend driver, and its toolkit if there is one, in the pod.
spec:
  template:
    spec:
      containers:
        - name: accelmon
          env:
            # DCMI needs the libraries beside it.
            - name: LD_LIBRARY_PATH
              value: /usr/local/Ascend/driver/lib64/driver:/usr/local/Ascend/driver/lib64/common
          volumeMounts:
            - {name: ascend, mountPath: /usr/local/Ascend, readOnly: true}
      volumes:
        - name: ascend
          hostPath: {path: /usr/local/Ascend, type: Directory}
