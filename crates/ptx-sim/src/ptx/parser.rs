//! Modules, functions, declarations and statements.

use super::lexer::{Token, Tokens};
use super::operands::{self, operand};
use super::{Function, Instruction, Linkage, Module, Operand, Statement, Storage, Variable};
use crate::Fault;

/// No device has a variable this large, and sums of such sizes cannot overflow.
const MAX_VARIABLE_BYTES: u64 = 1 << 36;
const MAX_SCOPE_DEPTH: usize = 256;

pub fn parse(text: &str) -> Result<Module, Fault> {
    let mut tokens = Tokens::new(text)?;
    if tokens.peek() != Some(Token::Directive("version")) {
        return Err(Fault::at(tokens.line(), "this is not PTX, which starts with `.version`; `nvcc -ptx` writes it"));
    }
    let (mut module, mut linkage) = (Module::default(), Linkage::Internal);
    while let Some(token) = tokens.peek() {
        let own_linkage = std::mem::replace(&mut linkage, Linkage::Internal);
        match token {
            Token::Directive("version" | "target" | "address_size" | "file") => tokens.skip_line(),
            Token::Directive(name @ ("visible" | "extern" | "weak" | "common")) => {
                linkage = if name == "extern" { Linkage::External } else { Linkage::Visible };
                tokens.advance()?;
            }
            Token::Mark(';') => drop(tokens.advance()?),
            Token::Directive("pragma" | "alias") => tokens.skip_past(';')?,
            Token::Directive("section") => tokens.skip_past('}')?,
            Token::Directive("entry" | "func") => {
                let function = function(&mut tokens)?;
                module.linkages.insert(function.name.clone(), own_linkage);
                module.functions.push(function);
            }
            Token::Directive(name) if storage(name).is_some() => {
                let variables = declarations(&mut tokens)?;
                module.linkages.extend(variables.iter().map(|variable| (variable.name.clone(), own_linkage)));
                module.variables.extend(variables);
            }
            _ => return Err(tokens.expected("a function or a variable")),
        }
    }
    Ok(module)
}

fn storage(name: &str) -> Option<Storage> {
    Some(match name {
        "reg" => Storage::Register,
        "param" => Storage::Parameter,
        "local" => Storage::Local,
        "shared" => Storage::Shared,
        "const" => Storage::Constant,
        "global" => Storage::Global,
        _ => return None,
    })
}

fn whole_number(tokens: &mut Tokens) -> Result<u64, Fault> {
    let line = tokens.line();
    match operands::number(tokens.word("a whole number")?) {
        Some(Operand::Integer(value)) if value <= MAX_VARIABLE_BYTES => Ok(value),
        _ => Err(Fault::at(line, "expected a whole number of a size that a device can hold")),
    }
}

fn function(tokens: &mut Tokens) -> Result<Function, Fault> {
    let (line, is_kernel) = (tokens.line(), tokens.directive() == Some("entry"));
    let results = parameters(tokens)?;
    let name = tokens.word("the function's name")?.to_owned();
    let mut function =
        Function { name, line, is_kernel, results, parameters: parameters(tokens)?, ..Function::default() };
    while let Some(directive) = tokens.directive() {
        if directive == "pragma" {
            tokens.skip_past(';')?;
        }
        let mut numbers = Vec::new();
        while matches!(tokens.peek(), Some(Token::Word(_))) || tokens.eat(',') {
            numbers.push(whole_number(tokens)?);
        }
        let product = Some(numbers.iter().fold(1, |product: u64, factor| product.saturating_mul(*factor)));
        let size = Some([0, 1, 2].map(|axis| *numbers.get(axis).unwrap_or(&1)));
        match directive {
            "maxntid" => function.bounds.max_threads = product,
            "minnctapersm" => function.bounds.min_blocks = product,
            "maxnreg" => function.bounds.max_registers = product,
            "reqntid" => function.bounds.required_block = size,
            "reqnctapercluster" => function.bounds.required_cluster = size,
            _ => {}
        }
    }
    if !tokens.eat(';') {
        tokens.expect('{')?;
        function.body = Some(body(tokens)?);
    }
    Ok(function)
}

fn parameters(tokens: &mut Tokens) -> Result<Vec<Variable>, Fault> {
    let mut parameters = Vec::new();
    if tokens.eat('(') {
        while !tokens.eat(')') {
            if !parameters.is_empty() {
                tokens.expect(',')?;
            }
            let kind = kind(tokens)?;
            parameters.push(named(tokens, kind)?);
        }
    }
    Ok(parameters)
}

fn declarations(tokens: &mut Tokens) -> Result<Vec<Variable>, Fault> {
    let kind = kind(tokens)?;
    let mut variables = vec![named(tokens, kind.clone())?];
    while tokens.eat(',') {
        variables.push(named(tokens, kind.clone())?);
    }
    tokens.expect(';')?;
    Ok(variables)
}

/// Parses the part of a declaration that comes before its names.
fn kind(tokens: &mut Tokens) -> Result<Variable, Fault> {
    let line = tokens.line();
    let storage = tokens.directive().and_then(storage).ok_or_else(|| tokens.expected("a declaration"))?;
    let (mut type_name, mut alignment, mut elements, mut is_pointer) = (None, 1, 1, false);
    while let Some(directive) = tokens.directive() {
        match directive {
            // After `.ptr`, the alignment is that of what the parameter points to.
            "align" if is_pointer => drop(whole_number(tokens)?),
            "align" => alignment = whole_number(tokens)?,
            "ptr" => is_pointer = true,
            "v2" => elements = 2,
            "v4" => elements = 4,
            "attribute" => tokens.skip_past(')')?,
            _ => type_name = type_name.or(Some(directive)),
        }
    }
    let type_name = type_name.ok_or_else(|| tokens.expected("a type"))?;
    let element_bytes = match type_name.trim_start_matches(char::is_alphabetic) {
        "8" => 1,
        "16" => 2,
        "32" | "16x2" => 4,
        "128" => 16,
        _ if type_name == "pred" => 1,
        _ => 8,
    };
    Ok(Variable {
        name: String::new(),
        line,
        storage,
        type_name: type_name.to_owned(),
        element_bytes,
        bytes: element_bytes * elements,
        alignment: alignment.max(element_bytes * elements),
        numbered: None,
        initial: Vec::new(),
    })
}

fn named(tokens: &mut Tokens, mut variable: Variable) -> Result<Variable, Fault> {
    variable.name = tokens.word("a name")?.to_owned();
    if tokens.eat('<') {
        variable.numbered = Some(whole_number(tokens)?);
        tokens.expect('>')?;
    }
    while tokens.eat('[') {
        let length = if tokens.peek() == Some(Token::Mark(']')) { 0 } else { whole_number(tokens)? };
        tokens.expect(']')?;
        variable.bytes = variable.bytes.saturating_mul(length);
    }
    if variable.bytes > MAX_VARIABLE_BYTES {
        return Err(Fault::at(variable.line, format!("`{}` is larger than any device's memory", variable.name)));
    }
    if tokens.eat('=') {
        flatten(operand(tokens, 0)?, &mut variable.initial);
        variable.bytes = variable.bytes.max(variable.initial.len() as u64 * variable.element_bytes);
    }
    Ok(variable)
}

fn flatten(value: Operand, values: &mut Vec<Operand>) {
    match value {
        Operand::Vector(parts) => parts.into_iter().for_each(|part| flatten(part, values)),
        single => values.push(single),
    }
}

fn body(tokens: &mut Tokens) -> Result<Vec<Statement>, Fault> {
    let (mut statements, mut depth) = (Vec::new(), 0);
    loop {
        if tokens.eat('{') {
            depth += 1;
            if depth > MAX_SCOPE_DEPTH {
                return Err(Fault::at(tokens.line(), format!("braces are nested more than {MAX_SCOPE_DEPTH} deep")));
            }
            statements.push(Statement::OpenScope);
        } else if tokens.eat('}') {
            let Some(outer) = depth.checked_sub(1) else { return Ok(statements) };
            depth = outer;
            statements.push(Statement::CloseScope);
        } else if let Some(Token::Directive(name)) = tokens.peek() {
            match name {
                "loc" | "file" => tokens.skip_line(),
                "pragma" => {
                    tokens.advance()?;
                    if tokens.peek() == Some(Token::Quoted("nounroll")) {
                        statements.push(Statement::NoUnroll);
                    }
                    tokens.skip_past(';')?;
                }
                _ if storage(name).is_none() => return Err(tokens.expected("an instruction or a declaration")),
                _ => statements.extend(declarations(tokens)?.into_iter().map(Statement::Declare)),
            }
        } else if !tokens.eat(';') {
            statements.extend(label_or_instruction(tokens)?);
        }
    }
}

fn label_or_instruction(tokens: &mut Tokens) -> Result<Option<Statement>, Fault> {
    let line = tokens.line();
    let mut guard = None;
    if tokens.eat('@') {
        let is_negated = tokens.eat('!');
        let predicate = Operand::Name(tokens.word("a predicate")?.to_owned());
        guard = Some(if is_negated { Operand::Not(predicate.into()) } else { predicate });
    }
    let mut word = tokens.word("an instruction")?.to_owned();
    if guard.is_some() || !tokens.eat(':') {
        while let Some(modifier) = tokens.directive() {
            word.extend([".", modifier]);
        }
        let operands = operands::list(tokens, ';', 0)?;
        return Ok(Some(Statement::Instruction(Instruction { line, guard, opcode: word, operands })));
    }
    match tokens.peek() {
        Some(Token::Directive("callprototype" | "calltargets")) => tokens.skip_past(';').map(|()| None),
        Some(Token::Directive("branchtargets")) => {
            tokens.advance()?;
            let mut labels = Vec::new();
            Operand::List(operands::list(tokens, ';', 0)?).each_name(&mut |label| labels.push(label.to_owned()));
            Ok(Some(Statement::Targets(word, labels)))
        }
        _ => Ok(Some(Statement::Label(word))),
    }
}
