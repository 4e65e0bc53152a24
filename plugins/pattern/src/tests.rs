use fastrand::Rng;

use super::*;

fn groups<'a>(pattern: &mut Pattern, text: &'a str) -> Option<Vec<&'a str>> {
    let count = pattern.group_names().count();
    pattern.search(text).then(|| (1..=count).map(|number| &text[pattern.group(number)]).collect())
}

#[test]
fn classes_and_escapes_mean_what_they_do_in_java_and_go() {
    for (pattern, text, expected) in [
        (r"(\d+)", "٣4", "4"),
        (r"([\w-]+)", "é-a深", "-a"),
        (r"(\S+)", "a\u{3000}é b", "a\u{3000}é"),
        (r"([^\s\d]+)", "1深a 2", "深a"),
        (r"\b(a.)", "éa深", "a深"),
        (r"^(.{2})", "深圳市", "深圳"),
        (r"([^a]+)[^a]", "深圳", "深"),
        (r"\<(\w+)\>", "x <b>", "b"),
        (r"([\u4e00-\u9fa5]\p{Han})", "a深圳", "深圳"),
        (r"(?i)(é+)", "Éé", "Éé"),
        (r": (.*)", "error: a\n\tat b", "a\n\tat b"),
    ] {
        assert_eq!(groups(&mut Pattern::new(pattern).unwrap(), text), Some(vec![expected]), "{pattern}");
    }
}

#[test]
fn unsupported_syntax_is_explained() {
    for (pattern, expected) in [
        (r"é(?=b)", "at character 2: lookahead and lookbehind"),
        (r"(a)\1", "backreferences"),
        (r"a*+", "possessive"),
        (r"(?>a)", "atomic groups"),
        (r"\Qa\E", r"\Q and \E"),
        (r"(?<#time>a)", "the group `time`"),
        (r"(a", "unclosed group"),
        (r"(?-u:.)", "invalid UTF-8"),
        (r"(a{1000}){1000}", "too large"),
    ] {
        let message = Pattern::new(pattern).err().unwrap();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_pattern_that_makes_backtracking_explode_still_ends() {
    let text = "a".repeat(50_000);
    assert_eq!(groups(&mut Pattern::new("(a+)+b").unwrap(), &text), None);
    assert_eq!(groups(&mut Pattern::new(r"(\w*)\w*\w*b|(a)$").unwrap(), &text), Some(vec!["", "a"]));
}

fn random_pattern(random: &mut Rng, depth: u32) -> String {
    let piece = |random: &mut Rng| {
        let atom = match random.u8(..if depth == 0 { 1 } else { 6 }) {
            3 | 4 => format!("({})", random_pattern(random, depth - 1)),
            5 => format!("(?:{}|{})", random_pattern(random, depth - 1), random_pattern(random, depth - 1)),
            _ => random
                .choice([
                    "a", "b", " ", "深", ".", r"\S", r"\w", "[^a]", "[ab]", "^", "$", r"\b", r"\B", "(?m:^)", "(?m:$)",
                ])
                .unwrap()
                .to_owned(),
        };
        atom + random.choice(["", "", "", "", "+", "*", "?", "+?", "*?", "??", "{2}", "{1,3}", "{2,}"]).unwrap()
    };
    (0..random.u8(1..4)).map(|_| piece(random)).collect()
}

#[test]
fn the_quick_matcher_agrees_with_the_general_engine() {
    let (mut random, mut matches) = (Rng::with_seed(1), 0);
    for _ in 0..8000 {
        let source = random_pattern(&mut random, 2);
        let Pattern { quick: Some(mut quick), mut general, mut slots } = Pattern::new(&source).unwrap() else {
            continue;
        };
        for _ in 0..20 {
            let text: String =
                (0..random.u8(..40)).map(|_| random.choice(['a', 'b', ' ', '\n', '深', 'é']).unwrap()).collect();
            let mut expected = slots.clone();
            let Some(found) = quick.search(&text, &mut slots) else { continue };
            assert_eq!(found, general.search(&text, &mut expected), "{source} on {text:?}");
            assert!(!found || slots[2..] == expected[2..], "{source} on {text:?}: {slots:?} {expected:?}");
            matches += u32::from(found);
        }
    }
    assert!(matches > 10_000, "{matches}");
}
