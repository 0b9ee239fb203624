use super::*;

fn bytes(name: &str) -> Vec<u8> {
    fs::read(fixture(name)).unwrap()
}

#[tokio::test]
async fn each_format_gives_its_text_and_its_places() {
    let (folder, documents) = (Folder::new(), in_ram());
    folder.write("menu.md", "# Drinks\n\n## 茶\n\n烏龍茶一壺 180 元。\n");
    folder.write("NOTES.TXT", "\n\n# not a heading\nThe gate code is 4172.\0");
    let page = "<!doctype html><style>.zebra {}</style><nav>Zebra</nav><h1>Fares</h1>\
        <p>A ferry ticket costs &euro;4.<script>zebra()</script><img src='data:zebra'>";
    folder.write("web/fares.html", page);
    folder.write("manual.pdf", bytes("manual.pdf"));
    folder.write("handbook.docx", bytes("handbook.docx"));
    assert_eq!(
        folder.sync(&documents).await.to_string(),
        "5 added, 0 changed, 0 removed, 0 unchanged"
    );

    for (query, place, text) in [
        ("乌龙", "docs/menu.md > Drinks > 茶, line 5", "烏龍茶一壺 180 元。"),
        ("gate", "docs/NOTES.TXT, lines 3-4", "# not a heading\nThe gate code is 4172."),
        ("ferry", "docs/web/fares.html > Fares", "A ferry ticket costs €4."),
        ("descale", "docs/manual.pdf > Kettle manual, page 1", "rinse it twice before you boil"),
        (
            "保修期",
            "docs/manual.pdf > Kettle manual, page 2",
            "水壶的保修期为两年，请保留购买发票。",
        ),
        ("特休", "docs/handbook.docx > 員工手冊 > 請假", "每年有十四天特休，須提前三天申請。"),
        ("taxi", "docs/handbook.docx > 員工手冊 > Expenses", "Taxi\t800"),
    ] {
        let best = find(&documents, query).await.remove(0);
        assert_eq!(best.to_string(), place);
        assert!(best.text.contains(text), "{best:?}");
    }
    assert_eq!(find(&documents, "zebra").await, []);
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let text = "# 茶\n\nSteep it\nbriefly.\n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let others = [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text.replace('\n', "\r")];
    for saved in others.map(String::into_bytes).into_iter().chain([utf16]) {
        let (folder, documents) = (Folder::new(), in_ram());
        folder.write("a.md", saved);
        folder.sync(&documents).await;
        let found = find(&documents, "steep").await.remove(0);
        assert_eq!(
            [found.to_string(), found.text],
            ["docs/a.md > 茶, lines 3-4", "Steep it\nbriefly."]
        );
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_named_at_every_sync_and_the_rest_go_in() {
    let (folder, documents) = (Folder::new(), in_ram());
    for name in ["encrypted.docx", "encrypted.pdf", "half-scanned.pdf", "scanned.pdf"] {
        folder.write(name, bytes(name));
    }
    folder.write("big5.txt", b"\xaf\xf9\xb8\xad");
    folder.write("bomless.txt", b"t\0e\0a\0");
    folder.write("cut.docx", &bytes("handbook.docx")[..500]);
    folder.write("cut.pdf", &bytes("manual.pdf")[..300]);
    folder.write("deep.html", "<div>".repeat(1_000));
    folder.write("deeper.html", "<div>".repeat(1_000_000));
    folder.write("empty.md", "");
    folder.write("logo.png", "");
    fs::File::create(folder.path().join("huge.md")).unwrap().set_len(33 << 20).unwrap();
    for _ in 0..2 {
        let report = folder.sync(&documents).await;
        let expected = [
            ("big5.txt", "not in UTF-8"),
            ("bomless.txt", "not in UTF-8"),
            ("cut.docx", "damaged"),
            ("cut.pdf", "damaged"),
            ("deep.html", "nest over 200"),
            ("deeper.html", "nest over 200"),
            ("encrypted.docx", "encrypted"),
            ("encrypted.pdf", "encrypted"),
            ("half-scanned.pdf", "pages [2]"),
            ("huge.md", "over 32 MiB"),
            ("logo.png", "not Markdown"),
            ("scanned.pdf", "OCR"),
        ];
        assert_eq!(report.skipped.len(), expected.len(), "{report}");
        for ((name, cause), (file, says)) in skips(&report).into_iter().zip(expected) {
            assert!(name == format!("docs/{file}") && cause.to_string().contains(says), "{report}");
        }
        assert_eq!(report.added.len() + report.unchanged, 2);
    }
    assert_eq!(
        places(&documents, "descale").await,
        ["docs/half-scanned.pdf > Kettle manual, page 1"]
    );
}

#[tokio::test]
async fn no_damage_to_a_file_fails_a_sync() {
    let (folder, documents, mut random) = (Folder::new(), in_ram(), fastrand::Rng::with_seed(1));
    for n in 0..200 {
        let name = ["manual.pdf", "handbook.docx"][n % 2];
        let mut bytes = bytes(name);
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
        }
        folder.write(&format!("{n}-{name}"), bytes);
    }
    let report = folder.sync(&documents).await;
    let left_out = report.skipped.iter().filter(|it| !matches!(it.cause, SkipCause::Pages(_)));
    assert_eq!(report.added.len() + left_out.count(), 200);
}

#[tokio::test]
async fn comparisons_in_a_large_script_are_not_open_tags() {
    let (folder, documents) = (Folder::new(), in_ram());
    let script = "if(a<b&&c>d);".repeat(6_000);
    folder.write("chart.html", format!("<script>{script}</script><p>Sales doubled."));
    folder.sync(&documents).await;
    assert_eq!(find(&documents, "sales").await[0].text, "Sales doubled.");
}
