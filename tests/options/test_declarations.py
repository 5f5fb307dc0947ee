"""An option is declared once, and means the same as a keyword and as a flag."""

import inspect
import shlex

import pytest

import tiledseg
from tiledseg.cli.parser import build_parser
from tiledseg.options.command import command
from tiledseg.options.groups import FOR_SEGMENTING, Options, OutputOptions

AWKWARD = ["Tumor, invasive", 'say "no"', "a=b", "$HOME; ls", "Größe"]


def parsed(options):
    words = shlex.split(command(["segment", "a.tif", "b.png"], {"output": ["c.tif"], **options}))
    return vars(build_parser().parse_args(words[1:]))


def test_every_keyword_is_a_flag_and_is_documented():
    names = {name for group in FOR_SEGMENTING for name in group.declared()}
    assert names == set(Options.declared())
    assert names <= set(inspect.signature(tiledseg.segment).parameters)
    assert names <= set(parsed({}))
    assert [name for name in names if f"\n{name} : " not in tiledseg.segment.__doc__] == []


@pytest.mark.parametrize("name", AWKWARD)
def test_an_exported_command_gives_its_options_back(name):
    options = Options(
        channels=[name, "DAPI"],
        time=[0, 2],
        region=[1, 2, 30, 40],
        classes={name: 3, "Other": 1},
        min_area={name: 2.5},
        mode="objects",
        edits=["one, two.geojson", "three.geojson"],
    )
    outputs = OutputOptions(split=[name], instances=["a,b.csv"], sharded=True)
    again = parsed(options.given() | outputs.given())
    assert Options.among(again) == options
    assert OutputOptions.among(again) == outputs


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="unknown option: minarea"):
        tiledseg.segment("a.tif", "b.png", minarea=3)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--channels=0,5-2", "must rise, as in 2-5"),
        ("--time=0,9-3", "must rise, as in 3-9"),
        ("--classes=Tumor=1,Stroma=2,Tumor=3", "Tumor is given two values"),
        ("--min-area=Tumor=10,Tumor=500", "Tumor is given two values"),
    ],
)
def test_no_part_of_a_list_is_dropped_in_silence(flag, cause, capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args(["segment", "a.tif", "b.png", flag])
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags", ["--regions a.json --regions b.json", "--min-area A=10 --min-area B=20"]
)
def test_no_repeated_file_or_list_is_dropped_in_silence(flags, capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args(["segment", "a.tif", "b.png", *flags.split()])
    assert "only once" in capsys.readouterr().err


def test_time_points_as_text_in_python():
    assert Options(time=" 0, 3-5,7-7").time == [0, 3, 4, 5, 7]
    with pytest.raises(tiledseg.InputError, match="must rise"):
        Options(time="0,9-3")


def test_every_argument_has_a_sentence_of_help():
    (commands,) = (action for action in build_parser()._actions if action.dest == "command")
    for parser in commands.choices.values():
        texts = [action.help or action.dest for action in parser._actions if action.dest != "help"]
        assert [text for text in texts if not (text[0].isupper() and text.endswith("."))] == []
        assert parser.format_help()
