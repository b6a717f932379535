name: auto  # after the file
path: ???
label: label
