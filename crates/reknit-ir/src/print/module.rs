//! Modules and functions, in their custom and their generic form.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use super::{Names, Printer};
use crate::{Attr, Attrs, Body, Header, InnerModule, OpId, Type};

impl<'a> Printer<'a> {
    pub(super) fn module(
        &mut self,
        name: Option<&str>,
        attrs: &Attrs,
        functions: impl IntoIterator<Item = (&'a Header, Option<&'a Body>)>,
    ) -> fmt::Result {
        let mut functions: Vec<_> = functions.into_iter().enumerate().collect();
        // What was outlined in an inner module joins the rest of that.
        let mut starts = FxHashMap::default();
        functions.sort_by_cached_key(|&(index, (header, _))| match &header.inner_module {
            Some(inner) => *starts.entry(inner.first).or_insert(index),
            None => index,
        });
        self.module_around(name, attrs, |this| {
            let mut groups = functions.chunk_by(|a, b| a.1.0.inner_module == b.1.0.inner_module);
            groups.try_for_each(|group| match group[0].1.0.inner_module.as_deref() {
                Some(InnerModule { name, attrs, .. }) => {
                    this.start_line()?;
                    this.indent += 1;
                    this.module_around(name.as_deref(), attrs, |this| this.functions(group))?;
                    this.indent -= 1;
                    Ok(())
                }
                None => this.functions(group),
            })
        })?;
        let mut aliases: Vec<_> = self.aliases.drain().collect();
        aliases.sort_by_key(|&(_, number)| number);
        aliases
            .iter()
            .try_for_each(|(text, number)| writeln!(self, "#loc{number} = loc({text})"))?;
        self.resource_data()
    }

    fn module_around(
        &mut self,
        name: Option<&str>,
        attrs: &Attrs,
        contents: impl FnOnce(&mut Self) -> fmt::Result,
    ) -> fmt::Result {
        if self.printing.generic {
            self.write_str("\"builtin.module\"()")?;
            let name = name.map(|name| ("sym_name".into(), Attr::Str(name.into())));
            self.spaced_dict(["<", ">"], name.iter())?;
            self.write_str(" ({\n")?;
        } else {
            self.write_str("module")?;
            if let Some(name) = name {
                self.write_char(' ')?;
                self.symbol(name)?;
            }
            self.keyword_attrs(attrs)?;
            self.write_str(" {\n")?;
        }
        contents(self)?;
        (1..self.indent).try_for_each(|_| self.write_str("  "))?;
        self.write_char('}')?;
        if self.printing.generic {
            self.generic_end(attrs)?;
        }
        self.write_char('\n')
    }

    fn functions(&mut self, functions: &[(usize, (&'a Header, Option<&'a Body>))]) -> fmt::Result {
        for &(index, (header, body)) in functions {
            self.function = index;
            if let Some(body) = body {
                (self.body, self.names) = (body, Names::new(body, self.printing));
            }
            self.start_line()?;
            match self.printing.generic {
                _ if let Some(op) = body.and_then(crate::tf_saved_model::declaration) => {
                    self.generic(op)?
                }
                true => self.generic_function(header, body.is_some())?,
                false => self.function(header, body.is_some())?,
            }
            self.location(None)?;
            self.write_char('\n')?;
        }
        Ok(())
    }

    fn function(&mut self, header: &Header, has_body: bool) -> fmt::Result {
        write!(self, "{} ", header.keyword())?;
        header.visibility.iter().try_for_each(|visibility| write!(self, "{visibility} "))?;
        self.symbol(&header.name)?;
        self.write_char('(')?;
        self.separated(header.arguments.iter().enumerate(), |this, (at, (ty, attrs))| {
            if has_body {
                write!(this, "%arg{at}: ")?;
            }
            this.typed_attrs(ty, attrs)
        })?;
        self.write_char(')')?;
        match &header.results[..] {
            [] => {}
            [(ty, attrs)] if attrs.is_empty() => {
                self.write_str(" -> ").and_then(|()| self.ty(ty))?
            }
            results => {
                self.write_str(" -> (")?;
                self.separated(results, |this, (ty, attrs)| this.typed_attrs(ty, attrs))?;
                self.write_char(')')?;
            }
        }
        self.keyword_attrs(&header.attrs)?;
        if has_body {
            self.write_char(' ')?;
            self.region(Body::ENTRY)?;
        }
        Ok(())
    }

    fn generic_function(&mut self, header: &Header, has_body: bool) -> fmt::Result {
        let dicts = |items: &[(Type, Attrs)]| {
            let dicts = items.iter().map(|(_, attrs)| Attr::Dict(attrs.clone()));
            items.iter().any(|(_, attrs)| !attrs.is_empty()).then(|| Attr::Array(dicts.collect()))
        };
        let ty = Attr::Signature(header.argument_types().into(), header.result_types().into());
        let properties = [
            ("arg_attrs", dicts(&header.arguments)),
            ("function_type", Some(ty)),
            ("res_attrs", dicts(&header.results)),
            ("sym_name", Some(Attr::Str(header.name.clone()))),
            ("sym_visibility", header.visibility.clone().map(Attr::Str)),
        ];
        let properties: Attrs =
            properties.into_iter().filter_map(|(name, attr)| Some((name.into(), attr?))).collect();
        write!(self, "\"{}\"()", header.keyword())?;
        self.spaced_dict(["<", ">"], properties.iter())?;
        self.write_str(" (")?;
        if has_body {
            self.region(Body::ENTRY)?
        } else {
            self.write_str("{\n  }")?
        }
        self.generic_end(&header.attrs)
    }

    fn generic_end(&mut self, attrs: &Attrs) -> fmt::Result {
        self.write_char(')')?;
        self.spaced_dict(["", ""], attrs.iter())?;
        self.write_str(" : () -> ()")
    }

    fn typed_attrs(&mut self, ty: &Type, attrs: &Attrs) -> fmt::Result {
        self.ty(ty)?;
        self.spaced_dict(["", ""], attrs.iter())
    }

    pub(crate) fn keyword_attrs(&mut self, attrs: &Attrs) -> fmt::Result {
        self.spaced_dict(["attributes ", ""], attrs.iter())
    }

    /// Prints the location of an op, or else of the function, if locations are wanted.
    pub(super) fn location(&mut self, op: Option<OpId>) -> fmt::Result {
        if !self.printing.locations {
            return Ok(());
        }
        let mut alias = |text: String| {
            if self.printing.local_scope || text.starts_with('#') {
                return text;
            }
            let next = self.aliases.len() + 1;
            format!("#loc{}", self.aliases.entry(text).or_insert(next))
        };
        let text = self.resolver.location(self.function, op, &mut alias);
        let text = alias(text.unwrap_or_else(|| "unknown".into()));
        write!(self, " loc({text})")
    }
}
