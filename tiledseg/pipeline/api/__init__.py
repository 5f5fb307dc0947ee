"""The calls and objects that the `tiledseg` namespace offers."""
