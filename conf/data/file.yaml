name: table
path: ???
label: label
