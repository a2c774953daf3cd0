"""The files that a stage ran or read: observing them, and telling later whether they have changed.

Python reports through an audit hook, wherever it reads. Other programs are seen through inotify in and around the job's
folder, and elsewhere only by the paths that a script spells out and the files that stay open. inotify does not say who
opened a file, so an editor's read may count as the stage's. Without inotify, the whole folder counts as read.

These are missed: what a compiled program looks for in vain or takes from its environment, what a server reads on the
stage's behalf, and a user's edit to a file that the stage also writes.
"""
