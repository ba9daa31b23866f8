# For `shoal manage --scheduler-config`. SIGHUP reloads it.

# These are laid over the defaults. A missing weight is 1, and 0 turns a priority off.
priorities:
  - name: strategy # whichever --strategy chooses
    weight: 2
  - name: balanced-allocation
  - name: image-locality
    weight: 0.5

# Stop looking once half of the nodes, and at least 100, are found to fit.
percentageOfNodesToScore: 50

extenders:
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    weight: 5
    httpTimeout: 2s
    ignorable: true
    managedResources:
      - name: nvidia.com/gpu
