use cantus_core::memory::{Entry, Forget, Memory, MemoryExt, Query};
use cantus_memory::Bm25Memory;

use crate::support::{entry, ids, random_text};

/// An entry, and queries for which it must be the best of them all.
const CASES: &[(&str, &[&str])] = &[
    (
        "我對花生過敏，請不要在我的便當裡放任何堅果類的食物",
        &["花生", "堅果", "敏", "我對什麼過敏？"],
    ),
    ("我下周三要去北京出差", &["北京", "什么时候出差"]),
    ("来週の金曜日にラーメンを食べます", &["ラーメン", "ﾗｰﾒﾝ", "金曜日"]),
    (
        "저는 서울에서 고양이를 키웁니다",
        &["고양이", "서울은", "\u{1109}\u{1165}\u{110b}\u{116e}\u{11af}"],
    ),
    ("ฉันแพ้ถั่วลิสงและชอบดื่มน้ำส้ม", &["ถั่วลิสง", "น้ำ", "แพ้อะไร"]),
    ("ខ្ញុំចូលចិត្តកាហ្វេ", &["កាហ្វេ"]),
    ("मुझे किताबें पसंद हैं", &["किताबें"]),
    ("أُحِبُّ القَهْوَةَ", &["القهوة"]),
    ("Я живу в Москве", &["москве"]),
    ("She was running marathons", &["run", "Marathon"]),
    ("Have you read Dune!", &["Dune", "dune's", "ＤＵＮＥ"]),
    ("A café in Zürich", &["cafe", "ZURICH", "cafe\u{301}"]),
    ("用Rust寫的ＡＰＩ在２０２４年上線", &["rust", "api", "2024", "上線"]),
    (
        "Fixed in 9fceb02d0ae598e95dc970b74767f19372d61af8.",
        &["9fceb02d0ae598e95dc970b74767f19372d61af8"],
    ),
    ("Call getUserName first", &["get_user_name", "user name", "getusername"]),
    ("The HTTPServer reads max_body_size", &["http", "maxBodySize", "body"]),
    ("Flight BR12 is late", &["br12", "BR-12", "BR 12"]),
    ("Flight BR13 is late", &["flight BR13"]),
    ("The router is 10.0.1.0", &["10.0.1.0"]),
    ("The printer is 10.0.0.1", &["10.0.0.1"]),
    ("Write to mei@example.org", &["mei@example.org", "mei"]),
    ("I teach C++", &["c++"]),
    ("I teach C#", &["C#"]),
    ("I teach C", &["c"]),
    ("The Who", &["the who"]),
    ("No 🥜 please", &["🥜"]),
    ("我的電腦壞了", &["电脑", "電腦"]),
    ("说明书在柜子里", &["說明書", "櫃", "櫃子裡", "櫃子裏"]),
    ("リンゴを三つ買った", &["りんご", "ﾘﾝｺﾞ"]),
    ("Biuro: Łódź", &["Lodz", "ŁÓDŹ"]),
    ("Søren Kierkegaard, Œuvres, İzmir", &["soren", "oeuvres", "izmir", "ızmır"]),
    ("Die Straße ist gesperrt", &["Strasse", "STRASSE", "Straßen"]),
    ("Die Häuser sind verkauft", &["Haus", "Häusern", "verkauft"]),
    ("Nous avons vendu les chevaux", &["cheval"]),
    ("Las canciones de mi abuela", &["canción", "abuelas"]),
    ("De boeken staan op het rek", &["boek"]),
    ("Jag har köpt bilarna", &["bil"]),
    ("Flights from Rio de Janeiro", &["janeiro flight"]),
    ("Мы гуляли с собакой", &["собака", "гулять", "СОБАКИ"]),
    ("Ο δρόμος είναι κλειστός", &["ΔΡΟΜΟΣ", "δρόμου"]),
    ("الموعد بعد أسبوع", &["اسبوع", "موعد"]),
    ("وضعت المفتاح تحت الباب ٤٧", &["مفتاح", "47"]),
    ("Deployed at 2031-04-05T06:07:08Z", &["2031-04-05", "2031/04/05"]),
    ("Plumber 2031-05-04", &["2031-05-04"]),
    ("Restore backup-2032-01-02.tar", &["2032-01-02"]),
    ("Dentist 2032-02-01", &["2032.02.01"]),
];

pub(crate) async fn finds_each_case(memory: &dyn Memory, others: usize) {
    memory.remember_all(CASES.iter().map(|case| case.0)).await.unwrap();
    memory.remember_all(std::iter::repeat_n("filler", others)).await.unwrap();
    for &(text, queries) in CASES {
        for &query in queries {
            let hits = memory.recall(query).await.unwrap();
            assert_eq!(hits.first().map(|hit| hit.text()), Some(text), "for {query}");
        }
    }
    for unrelated in ["", "…", "zeppelin", "where is the zeppelin", "他的飛船", "เครื่องบิน"]
    {
        assert_eq!(memory.recall(unrelated).await.unwrap(), [], "for {unrelated}");
    }
}

#[tokio::test]
async fn finds_words_in_every_script() {
    // Enough other entries put the cases in a segment; with none they stay in the tail.
    for others in [0, 3000] {
        finds_each_case(&Bm25Memory::new(), others).await;
    }
}

#[tokio::test]
async fn any_text_finds_itself_if_it_has_a_letter() {
    let mut random = fastrand::Rng::with_seed(1);
    let pool: Vec<char> = CASES.iter().flat_map(|case| case.0.chars()).collect();
    let memory = Bm25Memory::new();
    for _ in 0..2000 {
        let character = |_| {
            if random.bool() { pool[random.usize(..pool.len())] } else { random.char(..'\u{3200}') }
        };
        let text = format!("{} é", (0..20).map(character).collect::<String>());
        memory.remember(entry("only", &text)).await.unwrap();
        assert_eq!(ids(&memory, &text).await, ["only"], "{text:?}");
    }
}

#[tokio::test]
async fn a_turn_rises_beside_a_better_one_but_never_past_it() {
    let turns = [
        "Mei: Lisbon, in June",
        "Tom: booked the holiday?",
        "Tom: hi",
        "Tom: bye",
        "Tom: ok",
        "Mei: no",
    ];
    let memory = Bm25Memory::new();
    memory.remember_all(turns).await.unwrap();
    let hits = memory.recall("Mei's booked holiday").await.unwrap();
    assert_eq!(
        hits.iter().map(|hit| hit.text()).collect::<Vec<_>>(),
        [turns[1], turns[0], turns[5]]
    );
}

#[tokio::test]
async fn other_scopes_do_not_change_a_score() {
    let memory = Bm25Memory::new();
    memory.remember_all(["green tea", "black coffee"]).await.unwrap();
    let alone = memory.recall("tea coffee").await.unwrap();
    memory.remember_all((0..9).map(|_| Entry::new("tea").with_scope("other"))).await.unwrap();
    assert_eq!(memory.recall("tea coffee").await.unwrap(), alone);
}

#[tokio::test]
async fn scores_do_not_depend_on_when_entries_were_indexed() {
    let mut random = fastrand::Rng::with_seed(2);
    let (often, once) = (Bm25Memory::new(), Bm25Memory::new());
    for _ in 0..30 {
        let new = |_| entry(&random.u16(..).to_string(), &random_text(&mut random));
        let entries: Vec<Entry> = (0..500).map(new).collect();
        let forgotten = Forget::from(&entries[7]);
        for memory in [&often, &once] {
            memory.remember_all(entries.clone()).await.unwrap();
        }
        often.recall("w1").await.unwrap();
        for memory in [&often, &once] {
            memory.forget(forgotten.clone()).await.unwrap();
        }
    }
    for _ in 0..50 {
        let query = Query::new(random_text(&mut random));
        let hits = often.recall(query.clone()).await.unwrap();
        assert_eq!(hits, once.recall(query.clone()).await.unwrap());
        let longer = once.recall(query.with_limit(usize::MAX)).await.unwrap();
        assert_eq!(hits, longer[..10], "with no limit, no entry is skipped");
    }
}
