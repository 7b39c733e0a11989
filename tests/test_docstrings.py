"""Every public name has a complete numpydoc docstring, whose examples run."""

import doctest
import inspect

import pytest
from matplotlib import pyplot
from numpydoc.docscrape import NumpyDocString

import pithset as ps
import pithset.sklearn

# The rest of these classes is the internal `Metric` interface.
METRIC_CLASSES = (ps.Graph, ps.Matrix)


def collect_public_objects():
    """Return the public functions, classes, methods and properties, by qualified name."""
    objects = {}
    for module in (ps, ps.instances, ps.partitions, pithset.sklearn):
        for name in module.__all__:
            value = getattr(module, name)
            if not inspect.ismodule(value):
                objects[f"{module.__name__}.{name}"] = value
            if inspect.isclass(value) and value not in METRIC_CLASSES:
                objects |= collect_members(value)
    return objects


def collect_members(public_class):
    members = {}
    for name in dir(public_class):
        owner = next(base for base in public_class.__mro__ if name in vars(base))
        member = inspect.unwrap(getattr(public_class, name))
        module_name = getattr(getattr(member, "fget", member), "__module__", None) or ""
        if not name.startswith("_") and module_name.startswith("pithset"):
            members[f"{owner.__qualname__}.{name}"] = member
    return members


OBJECTS = collect_public_objects()
CALLABLES = [name for name, value in OBJECTS.items() if callable(value)]
FUNCTIONS = [name for name in CALLABLES if not inspect.isclass(OBJECTS[name])]


def parse_docstring(name):
    return NumpyDocString(inspect.getdoc(OBJECTS[name]) or "")


@pytest.mark.parametrize("name", OBJECTS)
def test_docstring_has_summary(name):
    assert any(parse_docstring(name)["Summary"])


@pytest.mark.parametrize("name", CALLABLES)
def test_docstring_documents_every_parameter(name):
    value = OBJECTS[name]
    is_exception = inspect.isclass(value) and issubclass(value, Exception)
    parameters = [] if is_exception else inspect.signature(value).parameters
    expected = {name for name in parameters if name != "self" and not name.startswith("_")}
    docstring = parse_docstring(name)
    entries = docstring["Parameters"] + docstring["Attributes"] * inspect.isclass(value)
    documented = {name.strip("* ") for entry in entries for name in entry.name.split(",")}
    assert expected - documented == set()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring_documents_return_value(name):
    returns_value = inspect.signature(OBJECTS[name]).return_annotation is not None
    assert bool(parse_docstring(name)["Returns"]) == returns_value


@pytest.mark.parametrize("name", CALLABLES)
def test_docstring_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(OBJECTS[name]) or ""
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    pyplot.close("all")
    assert (results.failed, results.attempted > 0) == (0, True)
