//! All functions of a module, while one pass changes them together.
//!
//! Each function keeps its own [`Editor`] and gets its own [`Outcome`], so that later passes, and all
//! that follows lineages, cannot tell such a pass from one that runs on each function alone.

use std::{
    ops::{Index, IndexMut},
    sync::Arc,
};

use reknit_ir::{Attrs, Body, DefUse, Header, OpId, SmolStr, Symbol};
use rustc_hash::FxHashMap;

use crate::{Action, Editor, Env, Options, Outcome, Outlined, Pass};

/// A function in a [`ModuleEditor`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MemberId(usize);

/// A function that has a body. Its signature is that of the body, so to retype that is enough.
#[derive(Clone)]
pub struct Member<'a> {
    pub symbol: Symbol,
    pub header: Header,
    pub editor: Editor<'a>,
    pub env: &'a dyn Env,
    /// Whether the function leaves the module. Nothing may refer to it any more.
    pub is_removed: bool,
    input: MemberInput<'a>,
    /// For a copy: its original, and its place among the functions outlined from that.
    copy_of: Option<(MemberId, usize)>,
}

/// A function as it was before the pass.
#[derive(Clone, Copy)]
struct MemberInput<'a> {
    header: &'a Header,
    body: &'a Arc<Body>,
    uses: &'a DefUse,
}

/// The functions of a module. A clone is a snapshot to go back to, and costs little until the
/// bodies are changed.
#[derive(Clone)]
pub struct ModuleEditor<'a> {
    pub attrs: &'a Attrs,
    pub options: &'a Options,
    members: Vec<Member<'a>>,
    ids: FxHashMap<Symbol, MemberId>,
}

impl<'a> Member<'a> {
    pub fn new(
        symbol: Symbol,
        (header, body, uses): (&'a Header, &'a Arc<Body>, &'a DefUse),
        env: &'a dyn Env,
    ) -> Member<'a> {
        let input = MemberInput { header, body, uses };
        let (header, editor) = (header.clone(), Editor::new(body, uses, env.limits()));
        Member { symbol, header, editor, env, is_removed: false, input, copy_of: None }
    }

    pub fn body(&self) -> &Body {
        self.editor.body()
    }

    /// Runs a pass on one function here, as a part of the pass on the whole module.
    pub fn run(&mut self, pass: &Pass) {
        pass.action.run(&mut self.editor, pass, self.env);
    }
}

impl<'a> ModuleEditor<'a> {
    /// Runs `pass`, and gives what it did to each of `members`, as if it had run on that alone.
    pub fn run(
        pass: &Pass,
        attrs: &'a Attrs,
        members: Vec<Member<'a>>,
    ) -> FxHashMap<Symbol, Outcome> {
        let options = members.first().map_or(Options::DEFAULTS, |it| it.env.options());
        let ids = members.iter().map(|it| it.symbol.clone()).zip((0..).map(MemberId)).collect();
        let mut module = ModuleEditor { attrs, options, members, ids };
        if let Action::Module(run) = pass.action {
            run(&mut module);
        }
        let mut outcomes = FxHashMap::default();
        // Copies come last, and must reach their originals before those are finished.
        while let Some(member) = module.members.pop() {
            let Member { symbol, header, editor, is_removed, input, copy_of, .. } = member;
            let outcome = editor.finish(Some(input.body));
            let Some((original, at)) = copy_of else {
                let header = Some(header).filter(|it| it != input.header);
                outcomes.insert(symbol, Outcome { header, is_removed, ..outcome });
                continue;
            };
            let (Outcome { body, lineage, error, .. }, editor) =
                (outcome, &mut module[original].editor);
            let ops = (0..body.op_count()).map(|op| lineage.id_of_output(OpId::new(op)));
            let originals = ops.map(|op| lineage.ancestor(op)).collect();
            editor.outlined[at] = Outlined { header, body, originals };
            if let Some((op, message)) = error {
                editor.fail(op.map(|op| lineage.ancestor(op)), message);
            }
        }
        outcomes
    }

    /// The members that are not removed: in the order of the module, and then the copies so far.
    pub fn ids(&self) -> Vec<MemberId> {
        (0..self.members.len()).map(MemberId).filter(|&it| !self[it].is_removed).collect()
    }

    /// The member with this symbol. A function without a body is none, nor is one just outlined.
    pub fn find(&self, symbol: &Symbol) -> Option<MemberId> {
        self.ids.get(symbol).copied()
    }

    /// The ops that refer to a function, once for each time that they do.
    pub fn references(&self, to: MemberId) -> Vec<(MemberId, OpId)> {
        let within = |id: MemberId| {
            let refers = move |(op, symbol): &(OpId, Symbol)| {
                *symbol == self[to].symbol && self[id].editor.is_live(*op)
            };
            self[id].body().symbols().into_iter().filter(refers).map(move |(op, _)| (id, op))
        };
        self.ids().into_iter().flat_map(within).collect()
    }

    /// Adds a private copy of a function as it was before the pass, to be specialized.
    pub fn copy(&mut self, of: MemberId, name: impl Into<SmolStr>) -> MemberId {
        let original = self.original(of);
        let Member { input, env, ref mut editor, .. } = self[original];
        let (copy_of, id) = (Some((original, editor.outlined.len())), MemberId(self.members.len()));
        let Header { name, visibility, .. } = Header::private(name);
        let header = Header { name, visibility, ..input.header.clone() };
        let unchanged =
            Outlined { header: header.clone(), body: input.body.clone(), originals: Vec::new() };
        let symbol = self.outline(original, unchanged);
        self.ids.insert(symbol.clone(), id);
        let copy = Member::new(symbol, (input.header, input.body, input.uses), env);
        self.members.push(Member { header, copy_of, ..copy });
        id
    }

    /// Adds a finished function that was made out of ops of `parent`.
    pub fn outline(&mut self, parent: MemberId, mut function: Outlined) -> Symbol {
        let original = self.original(parent);
        if original != parent {
            let lineage = &self[parent].editor.lineage;
            function.originals.iter_mut().for_each(|op| *op = lineage.ancestor(*op));
        }
        let Member { editor, env, .. } = &mut self[original];
        editor.outlined.push(function);
        env.outlined(editor.outlined.len() as u32 - 1)
    }

    /// The symbol of the function that a member is, or is a copy of.
    pub fn original_symbol(&self, id: MemberId) -> Symbol {
        self[self.original(id)].symbol.clone()
    }

    fn original(&self, id: MemberId) -> MemberId {
        self[id].copy_of.map_or(id, |(original, _)| original)
    }
}

impl<'a> Index<MemberId> for ModuleEditor<'a> {
    type Output = Member<'a>;

    fn index(&self, id: MemberId) -> &Member<'a> {
        &self.members[id.0]
    }
}

impl IndexMut<MemberId> for ModuleEditor<'_> {
    fn index_mut(&mut self, id: MemberId) -> &mut Self::Output {
        &mut self.members[id.0]
    }
}
