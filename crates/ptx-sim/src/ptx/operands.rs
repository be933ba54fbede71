//! Operands and initial values.

use super::Operand;
use super::lexer::Tokens;
use crate::Fault;

/// This bounds the parser's recursion, and is far beyond any compiler's output.
const MAX_OPERAND_DEPTH: usize = 32;

pub fn operand(tokens: &mut Tokens, depth: usize) -> Result<Operand, Fault> {
    let mut operand = term(tokens, depth)?;
    if tokens.eat('|') {
        return Ok(Operand::Pair(operand.into(), term(tokens, depth)?.into()));
    }
    while let Some(sign) = ['+', '-', '*'].into_iter().find(|sign| tokens.eat(*sign)) {
        let line = tokens.line();
        let Operand::Integer(amount) = term(tokens, depth)? else {
            return Err(Fault::at(line, format!("only a whole number can follow `{sign}`")));
        };
        let added = if sign == '-' { amount.wrapping_neg() } else { amount };
        operand = match (operand, sign) {
            (Operand::Integer(value), '*') => Operand::Integer(value.wrapping_mul(amount)),
            (_, '*') => return Err(Fault::at(line, "only whole numbers can be multiplied in an operand")),
            (Operand::Plus(base, offset), _) => Operand::Plus(base, offset.wrapping_add(added)),
            (base, _) => Operand::Plus(base.into(), added),
        };
    }
    Ok(match operand {
        Operand::Plus(base, offset) => match *base {
            Operand::Integer(value) => Operand::Integer(value.wrapping_add(offset)),
            _ => Operand::Plus(base, offset),
        },
        other => other,
    })
}

/// Parses operands that are separated by commas, and consumes `end`.
pub fn list(tokens: &mut Tokens, end: char, depth: usize) -> Result<Vec<Operand>, Fault> {
    let mut operands = Vec::new();
    while !tokens.eat(end) {
        if !operands.is_empty() && !tokens.eat(',') {
            return Err(tokens.expected(&format!("`,` or `{end}`")));
        }
        operands.push(operand(tokens, depth)?);
    }
    Ok(operands)
}

fn term(tokens: &mut Tokens, depth: usize) -> Result<Operand, Fault> {
    let (line, depth) = (tokens.line(), depth + 1);
    if depth > MAX_OPERAND_DEPTH {
        return Err(Fault::at(line, format!("this operand is nested more than {MAX_OPERAND_DEPTH} deep")));
    }
    let Some(mark) = ['{', '[', '(', '!', '-', '~'].into_iter().find(|mark| tokens.eat(*mark)) else {
        let word = tokens.word("an operand")?;
        let plain = if word.starts_with(|first: char| first.is_ascii_digit()) {
            number(word).ok_or_else(|| Fault::at(line, format!("`{word}` is not a number")))?
        } else {
            Operand::Name(word.to_owned())
        };
        if !tokens.eat('(') {
            return Ok(plain);
        }
        let argument = operand(tokens, depth)?;
        tokens.expect(')')?;
        return Ok(Operand::Applied(plain.into(), argument.into()));
    };
    Ok(match mark {
        '{' => Operand::Vector(list(tokens, '}', depth)?),
        '[' => Operand::Address(list(tokens, ']', depth)?),
        '(' => match list(tokens, ')', depth)?[..] {
            [Operand::Integer(value)] => Operand::Integer(value),
            ref parts => Operand::List(parts.to_vec()),
        },
        _ => match (mark, term(tokens, depth)?) {
            ('!', inner) => Operand::Not(inner.into()),
            ('~', Operand::Integer(value)) => Operand::Integer(!value),
            ('-', Operand::Integer(value)) => Operand::Integer(value.wrapping_neg()),
            ('-', Operand::Single(bits)) => Operand::Single(bits ^ 1 << 31),
            ('-', Operand::Double(bits)) => Operand::Double(bits ^ 1 << 63),
            _ => return Err(Fault::at(line, format!("only a number can follow `{mark}`"))),
        },
    })
}

pub fn number(word: &str) -> Option<Operand> {
    let word = word.to_ascii_lowercase();
    let whole = |digits: &str, radix| u64::from_str_radix(digits.strip_suffix('u').unwrap_or(digits), radix).ok();
    match word.split_at_checked(2) {
        Some(("0f", digits)) => u32::from_str_radix(digits, 16).ok().map(Operand::Single),
        Some(("0d", digits)) => whole(digits, 16).map(Operand::Double),
        Some(("0x", digits)) => whole(digits, 16).map(Operand::Integer),
        Some(("0b", digits)) => whole(digits, 2).map(Operand::Integer),
        _ if word.contains(['.', 'e']) => word.parse().ok().map(|value: f64| Operand::Double(value.to_bits())),
        _ => whole(&word, if word.starts_with('0') { 8 } else { 10 }).map(Operand::Integer),
    }
}
