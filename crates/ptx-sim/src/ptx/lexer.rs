//! PTX text as tokens, with a cursor over them.

use crate::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A name, a number, or an opcode with its modifiers.
    Word(&'a str),
    /// A directive's name, without its dot.
    Directive(&'a str),
    Quoted(&'a str),
    Mark(char),
}

pub struct Tokens<'a> {
    tokens: Vec<(Token<'a>, u32)>,
    at: usize,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%')
}

/// The length of the word that starts `text`.
fn word_length(text: &[u8], takes_dots: bool) -> usize {
    let is_decimal = text[0].is_ascii_digit() && !matches!(text.get(1), Some(b'x' | b'X' | b'f' | b'F' | b'd' | b'D'));
    let mut end = 1;
    loop {
        end += match text[end..] {
            [b':', b':', ..] => 2,
            [b'+' | b'-', ..] if is_decimal && matches!(text[end - 1], b'e' | b'E') => 1,
            [byte, ..] if is_word_byte(byte) || (byte == b'.' && takes_dots) => 1,
            _ => return end,
        };
    }
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self, Fault> {
        let (mut tokens, mut rest, mut line) = (Vec::new(), text, 1u32);
        while let Some(first) = rest.chars().next() {
            let (token, length) = match rest.as_bytes() {
                [b'/', b'/', ..] => (None, rest.find(['\n', '\r']).unwrap_or(rest.len())),
                [b'/', b'*', ..] => {
                    let inside = rest[2..].find("*/").ok_or_else(|| Fault::at(line, "this comment is never closed"))?;
                    (None, inside + 4)
                }
                [b'"', ..] => {
                    let inside = rest[1..].find(['"', '\n']).filter(|&end| rest[1 + end..].starts_with('"'));
                    let inside = inside.ok_or_else(|| Fault::at(line, "this string is never closed"))?;
                    (Some(Token::Quoted(&rest[1..=inside])), inside + 2)
                }
                bytes @ [b'.', ..] => {
                    let length = word_length(bytes, false);
                    (Some(Token::Directive(&rest[1..length])), length)
                }
                bytes @ [byte, ..] if is_word_byte(*byte) => {
                    let length = word_length(bytes, true);
                    (Some(Token::Word(&rest[..length])), length)
                }
                // A dump of a fat binary may end its PTX with a NUL.
                _ if first.is_whitespace() || matches!(first, '\0' | '\u{1a}' | '\u{feff}') => (None, first.len_utf8()),
                _ => (Some(Token::Mark(first)), first.len_utf8()),
            };
            tokens.extend(token.map(|token| (token, line)));
            let is_lone_return = first == '\r' && !rest[1..].starts_with('\n');
            line = line.saturating_add(rest[..length].matches('\n').count() as u32 + u32::from(is_lone_return));
            rest = &rest[length..];
        }
        Ok(Self { tokens, at: 0 })
    }

    pub fn peek(&self) -> Option<Token<'a>> {
        self.tokens.get(self.at).map(|(token, _)| *token)
    }

    pub fn advance(&mut self) -> Result<Token<'a>, Fault> {
        let token = self.peek().ok_or_else(|| self.expected("more"))?;
        self.at += 1;
        Ok(token)
    }

    /// The line of the next token, or that of the last token once all are read.
    pub fn line(&self) -> u32 {
        self.tokens.get(self.at).or(self.tokens.last()).map_or(1, |(_, line)| *line)
    }

    pub fn eat(&mut self, mark: char) -> bool {
        let found = self.peek() == Some(Token::Mark(mark));
        if found {
            self.at += 1;
        }
        found
    }

    pub fn expect(&mut self, mark: char) -> Result<(), Fault> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    pub fn word(&mut self, what: &str) -> Result<&'a str, Fault> {
        let Some(Token::Word(word)) = self.peek() else { return Err(self.expected(what)) };
        self.at += 1;
        Ok(word)
    }

    pub fn directive(&mut self) -> Option<&'a str> {
        let Some(Token::Directive(name)) = self.peek() else { return None };
        self.at += 1;
        Some(name)
    }

    /// Skips a directive that ends with its line instead of a semicolon.
    pub fn skip_line(&mut self) {
        let line = self.line();
        while self.peek().is_some() && self.line() == line {
            self.at += 1;
        }
    }

    pub fn skip_past(&mut self, mark: char) -> Result<(), Fault> {
        while self.advance()? != Token::Mark(mark) {}
        Ok(())
    }

    pub fn expected(&self, what: &str) -> Fault {
        let found = match self.peek() {
            None => return Fault::at(self.line(), "the file ends in mid-statement; it may be cut short"),
            Some(Token::Word(text) | Token::Quoted(text)) => text.chars().take(60).collect(),
            Some(Token::Directive(name)) => format!(".{name}"),
            Some(Token::Mark(mark)) => mark.escape_debug().to_string(),
        };
        Fault::at(self.line(), format!("expected {what}, but found `{found}`"))
    }
}
