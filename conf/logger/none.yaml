format: none
