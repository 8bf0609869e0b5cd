from setuptools import setup

from building.extension import options

setup(**options())
