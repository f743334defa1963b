//! The `Element` derive of `rankwise`, which exports it.

use proc_macro::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, parse_macro_input};

/// Makes a `Copy` struct whose fields are elements an element itself.
#[proc_macro_derive(Element)]
pub fn derive_element(input: TokenStream) -> TokenStream {
    let DeriveInput { ident, generics, data, .. } = parse_macro_input!(input);
    let fields = match &data {
        Data::Struct(data) if !data.fields.is_empty() => &data.fields,
        _ => {
            let problem = "only a struct with fields can be an `Element`; send other types in `Serde`";
            return syn::Error::new_spanned(ident, problem).into_compile_error().into();
        }
    };
    let (members, types) = (fields.members(), fields.iter().map(|field| &field.ty));
    let (parameters, arguments, clause) = generics.split_for_impl();
    // Printing the parameters for an impl leaves out their defaults.
    let parameters = syn::parse_quote!(#parameters);
    let syn::Generics { params, .. } = parameters;
    let bounds = clause.iter().flat_map(|clause| &clause.predicates);
    quote!(
        ::rankwise::derived_element! { [#params] #ident #arguments [#(#bounds,)*] { #(#members: #types),* } }
    )
    .into()
}
