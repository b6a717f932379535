name: s
