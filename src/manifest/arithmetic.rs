//! Whole-number arithmetic in a launch's values, so that one matrix key can set a grid and a buffer's size alike.

/// `+`, `-`, `*`, `/` and parentheses, as in C.
pub fn evaluate(text: &str) -> Option<i128> {
    let mut rest = text;
    let value = sum(&mut rest, 0)?;
    if rest.trim().is_empty() { Some(value) } else { None }
}

fn take(rest: &mut &str, marks: &[char]) -> Option<char> {
    let mark = rest.trim_start().chars().next().filter(|first| marks.contains(first))?;
    *rest = &rest.trim_start()[1..];
    Some(mark)
}

fn sum(rest: &mut &str, depth: usize) -> Option<i128> {
    let mut value = product(rest, depth)?;
    while let Some(mark) = take(rest, &['+', '-']) {
        value = if mark == '+' {
            value.checked_add(product(rest, depth)?)
        } else {
            value.checked_sub(product(rest, depth)?)
        }?;
    }
    Some(value)
}

fn product(rest: &mut &str, depth: usize) -> Option<i128> {
    let mut value = factor(rest, depth)?;
    while let Some(mark) = take(rest, &['*', '/']) {
        value = if mark == '*' {
            value.checked_mul(factor(rest, depth)?)
        } else {
            value.checked_div(factor(rest, depth)?)
        }?;
    }
    Some(value)
}

fn factor(rest: &mut &str, depth: usize) -> Option<i128> {
    const MAX_DEPTH: usize = 32;
    match take(rest, &['(', '-']) {
        _ if depth > MAX_DEPTH => None,
        Some('(') => {
            let value = sum(rest, depth + 1)?;
            take(rest, &[')'])?;
            Some(value)
        }
        Some(_) => factor(rest, depth + 1)?.checked_neg(),
        None => {
            let text = rest.trim_start();
            let end = text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(text.len());
            let digits = text[..end].replace('_', "");
            *rest = &text[end..];
            digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| i128::from_str_radix(hex, 16)).ok()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn follows_the_rules_of_c(a in -9999..9999i128, b in 0..9999i128, c in 1..9999i128) {
            prop_assert_eq!(evaluate(&format!("({a} + {b}) / {c} - {a}*{b:#x}")), Some((a + b) / c - a * b));
        }

        #[test]
        fn any_text_gives_a_value_or_none(text in "[-+*/() 0-9x_.é]{0,40}") {
            prop_assert!(evaluate(&text).is_none() || !text.contains(['.', 'é']));
        }
    }
}
