use super::*;
use crate::read::markdown;

fn of_markdown(text: &str) -> Vec<Passage> {
    chunks("a.md", &markdown::read(text).sections).unwrap()
}

#[test]
fn a_chunk_has_its_headings_and_lines() {
    let text = "---\ntitle: A\n---\n\n# Tea `x`\n## Green\n\nSteep it\nbriefly.\n\n\
        ```sh\n# no heading\n```\n\n烏龍\n---\n半發酵。\n## Empty\n# Coffee\nGrind it.";
    let places = Vec::from_iter(of_markdown(text).iter().map(Passage::to_string));
    let expected = [
        "a.md, lines 1-3",
        "a.md > Tea x > Green, lines 8-13",
        "a.md > Tea x > 烏龍, line 17",
        "a.md > Tea x > Empty, line 18",
        "a.md > Coffee, line 20",
    ];
    assert_eq!(places, expected);
}

#[test]
fn a_long_paragraph_is_cut_between_sentences() {
    for (sentence, end) in
        [("The kettle is on\nthe third shelf. ", '.'), ("水壺放在第三層\n架子上。", '。')]
    {
        let chunks = of_markdown(&sentence.repeat(200));
        assert!(chunks.len() > 5);
        assert!(chunks.iter().all(|chunk| chunk.text.ends_with(end)), "{chunks:?}");
    }
}

#[test]
fn chunks_lose_nothing_and_stand_where_they_say() {
    let long = "x".repeat(1500);
    let pieces =
        ["tea ", "茶。", "\n", "\n\n", "- ", "> ", "Done. ", "`", "|", "    ", "🍵", "\\", &long];
    let mut random = fastrand::Rng::with_seed(1);
    let visible = |text: &str| text.replace(char::is_whitespace, "");
    for _ in 0..50 {
        // A lone dash would underline a heading.
        let text = String::from_iter((0..60).map(|_| pieces[random.usize(..pieces.len())]));
        let text = text.replace("- ", "- a");
        let (chunks, lines) = (of_markdown(&text), Vec::from_iter(text.lines()));
        assert_eq!(String::from_iter(chunks.iter().map(|it| visible(&it.text))), visible(&text));
        for chunk in chunks {
            let [first, last] = chunk.lines.unwrap().map(|line| line as usize);
            assert!(lines[first - 1..last].join("\n").contains(&chunk.text), "{chunk:?}");
            assert!(Tokens.size(&chunk.text) <= MAX_TOKENS);
        }
    }
}
