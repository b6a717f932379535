name: bell
