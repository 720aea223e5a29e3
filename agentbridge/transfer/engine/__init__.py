"""The one Producer and the one Consumer, which every dialect uses."""
