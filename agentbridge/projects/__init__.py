"""Moving a working tree between PCs, with the user's git as the engine. All of it blocks, in the client's process.

A *copy* is one folder that has a project. A *snapshot* is the tree of its files at one moment, and a *send* is a
snapshot on its way to another copy. Each project has a *store* in the home, with the git objects of its recent sends.
"""
