use std::fs;

use crate::{cantus, mock::Mock};

#[test]
fn a_file_reads_alike_from_windows_and_from_another_folder() {
    let mock = Mock::start();
    fs::write(
        mock.folder.path().join("agent.toml"),
        format!("\u{feff}{}", mock.agent.replace('\n', "\r\n\r\n")),
    )
    .unwrap();
    let ran = cantus(&mock.folder.path().join("docs"), "run ../agent.toml hello");
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "Heard: 你是櫃台。|hello\n"), "{}", ran.stderr);
    assert_eq!(
        cantus(&mock.folder, "run agent.toml hello --system Flag").stdout,
        "Heard: Flag|hello\n"
    );
    let lines = mock.agent.replace("\"你是櫃台。\"", "'''a\nb'''").replace('\n', "\r\n");
    fs::write(mock.folder.path().join("agent.toml"), lines).unwrap();
    assert_eq!(cantus(&mock.folder, "run agent.toml hello --journal run.jsonl").code, 0);
    let journal = fs::read_to_string(mock.folder.path().join("run.jsonl")).unwrap();
    assert!(journal.contains(r#""system":"a\nb"#), "{journal}");
}

#[test]
fn a_mistake_gets_its_line_and_a_suggestion() {
    let mock = Mock::start();
    for (before, after, said) in [
        ("sytem = 'a'\n", "", "line 1: unknown field `sytem`"),
        ("\nMemory = 'a'\n", "", "Did you mean `memory`?"),
        ("api_key = 'sk-never-shown'\n", "", "Keys come from the environment"),
        ("name = “desk”\n", "", "Use plain \" and ="),
        ("memory = \"C:\\Users\"\n", "", "single quotes"),
        ("memory = \"C:\\new\"\n", "", "line 1: the path has an escape"),
        ("", "[mcp.other]\ncommand = \"C:\\tools\"\n", "line 8: the path has an escape"),
        ("name =\u{a0}'desk'\n", "", "no-break or full-width space"),
        ("", "approve = 'none'\n", "Move it above"),
        ("", "[mcp.other]\ncommand = 'python3 tools.py'\n", "Put the rest in `args`"),
        ("", "[limits]\ncost = 1\n", "no known price"),
        ("", "[limits]\nruns = 0\n", "line 9: "),
        ("approve = 5\n", "", "line 1: invalid type: integer `5`, expected a text, or a list"),
        ("approve = ['pya']\n", "", "line 1: there is no tool `pya` to approve"),
        ("approve = ['Pay']\n", "", "Did you mean `pay`?"),
        (
            "memory = 'mysql://me:sk-never-shown@host'\n",
            "",
            "line 1: this build cannot store anything at mysql://",
        ),
        ("", "headers = 'Bearer sk-never-shown'\n", "line 8: invalid type: a text, expected a map"),
        ("", "comand = 'x'\n", "line 8: unknown field `comand`"),
        ("", "[mcp.other]\ncommand = '${NO_SUCH_VARIABLE}'\n", "line 8: the MCP configuration"),
        ("", "[limits]\nseconds = -1\n", "line 9: it must be above 0"),
        ("", "[limits]\ntoken = 5\n", "Did you mean `tokens`?"),
    ] {
        fs::write(mock.folder.path().join("bad.toml"), [before, &mock.agent, after].concat())
            .unwrap();
        let ran = cantus(&mock.folder, "run bad.toml hello");
        assert!(
            ran.code == 2 && ran.stderr.contains(said) && !ran.stderr.contains("sk-never"),
            "{said}: {}",
            ran.stderr
        );
    }
    for (right, wrong, said) in [
        ("openai:", "opnai:", "Did you mean `openai`?"),
        ("http://127.0.0.1", "htp://127.0.0.1", "line 2: "),
        ("\"docs\"", "\"dcos\"", "line 4: "),
    ] {
        fs::write(mock.folder.path().join("bad.toml"), mock.agent.replace(right, wrong)).unwrap();
        assert!(cantus(&mock.folder, "run bad.toml hello").stderr.contains(said), "{wrong}");
    }
    assert!(cantus(&mock.folder, "run agent.toml").stderr.contains("the question is missing"));
}
