name: tiledseg
display_name: tiledseg
contributions:
  commands:
    - id: tiledseg.widget
      python_name: tiledseg.napari.widget:SegmentWidget
      title: Draw, see, correct
  widgets:
    - command: tiledseg.widget
      display_name: Draw, see, correct
