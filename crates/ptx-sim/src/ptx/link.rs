//! Joins the modules of a program that was compiled in parts, as with `-rdc=true`.

use std::collections::HashSet;

use super::{Linkage, Module, Operand, Statement};

impl Module {
    /// Names that only one part can see are made unique. Of several definitions of any other name, the first counts.
    pub fn link(parts: Vec<Self>) -> Self {
        let (mut all, mut taken, mut only_declared) = (Self::default(), HashSet::new(), Vec::new());
        for (number, mut part) in parts.into_iter().enumerate() {
            let is_clash = |name: &String| part.linkages[name] == Linkage::Internal && taken.contains(name);
            let clashes: HashSet<_> = part.linkages.keys().filter(|name| is_clash(name)).cloned().collect();
            taken.extend(part.linkages.keys().cloned());
            let (declared, defined): (Vec<_>, _) = std::mem::take(&mut part.variables)
                .into_iter()
                .partition(|variable| part.linkages[&variable.name] == Linkage::External);
            only_declared.extend(declared);
            part.variables = defined;
            part.rename(&|name| {
                if clashes.contains(name) {
                    // No name in PTX has a space.
                    *name += &format!(" of part {number}");
                }
            });
            all.functions.extend(part.functions);
            all.variables.extend(part.variables);
        }
        all.variables.extend(only_declared);
        let (mut variables, mut functions) = (HashSet::new(), HashSet::new());
        all.variables.retain(|variable| variables.insert(variable.name.clone()));
        all.functions.retain(|function| functions.insert((function.name.clone(), function.body.is_some())));
        all
    }

    fn rename(&mut self, rename: &dyn Fn(&mut String)) {
        for variable in &mut self.variables {
            rename(&mut variable.name);
            variable.initial.iter_mut().for_each(|operand| operand.rename(rename));
        }
        for function in &mut self.functions {
            rename(&mut function.name);
            for statement in function.body.iter_mut().flatten() {
                if let Statement::Instruction(instruction) = statement {
                    instruction.operands.iter_mut().for_each(|operand| operand.rename(rename));
                }
            }
        }
    }
}

impl Operand {
    fn rename(&mut self, rename: &dyn Fn(&mut String)) {
        match self {
            Self::Name(name) => rename(name),
            Self::Integer(_) | Self::Single(_) | Self::Double(_) | Self::Not(_) | Self::Pair(..) => {}
            Self::Plus(inner, _) | Self::Applied(_, inner) => inner.rename(rename),
            Self::Vector(parts) | Self::Address(parts) | Self::List(parts) => {
                parts.iter_mut().for_each(|part| part.rename(rename));
            }
        }
    }
}
