//! Descriptions, from each style of doc comment.

use framework::prelude::*;

fn descriptions(skill: &Skill) -> Vec<String> {
    let properties = skill.spec().args_schema["properties"].as_object().unwrap();
    let of_params = properties.values().map(|schema| schema["description"].as_str().unwrap_or(""));
    std::iter::once(&*skill.spec().description).chain(of_params).map(str::to_owned).collect()
}

/// The first paragraph
/// runs on.
///
/// The second is not shown.
///
/// Args:
///
///     a (list[int] (sorted)): Some numbers, as
///         described: here.
///     b: See
///     https://example.com/b
///     returns: A parameter with a section's name.
///
/// Returns:
///     total: Not a parameter.
#[skill]
fn google(a: Vec<u32>, b: u8, returns: u8) -> (Vec<u32>, u8, u8) {
    (a, b, returns)
}

/// Bullets.
///
/// # Arguments
///
/// * `a` - With a dash,
///   and a second line.
/// * `b`: With a colon.
/// * c: Without backticks.
///
/// # Errors
///
/// * `Never` - Not a parameter.
#[skill]
fn bullets(a: u8, b: u8, c: u8) -> [u8; 3] {
    [a, b, c]
}

/// 搜尋圖書館
/// 的目錄。
/// 參數：
///     a：主題，例如「科幻」，
///         不分大小寫。
///     b（整數）： 最多幾本。
/// 返回：
///     書名：不是參數。
#[skill]
fn chinese(a: u8, b: u8) -> [u8; 2] {
    [a, b]
}

/**
 * A block comment.
 *
 * Args:
 * a: Flush with its header.
 * Raises: Nothing.
 */
#[skill]
fn block(
    a: u8,
    /// On the parameter,
    /// in two lines.
    b: u8,
) -> [u8; 2] {
    [a, b]
}

#[test]
fn every_style_reaches_the_schema() {
    assert_eq!(
        descriptions(&google::skill()),
        [
            "The first paragraph runs on.",
            "Some numbers, as described: here.",
            "See https://example.com/b",
            "A parameter with a section's name.",
        ]
    );
    assert_eq!(
        descriptions(&bullets::skill()),
        ["Bullets.", "With a dash, and a second line.", "With a colon.", "Without backticks."]
    );
    assert_eq!(
        descriptions(&chinese::skill()),
        ["搜尋圖書館的目錄。", "主題，例如「科幻」，不分大小寫。", "最多幾本。"]
    );
    assert_eq!(
        descriptions(&block::skill()),
        ["A block comment.", "Flush with its header.", "On the parameter, in two lines."]
    );
}

/// Bold.
///
/// **Arguments**:
/// - `a`: Under a bold title.
#[skill]
fn bold(a: u8) -> u8 {
    a
}

#[test]
fn a_title_may_be_bold_up_to_its_colon() {
    assert_eq!(descriptions(&bold::skill()), ["Bold.", "Under a bold title."]);
}
