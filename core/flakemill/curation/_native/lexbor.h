/* The first members of lexbor's structures, as the pinned selectolax has them. Its wheels ship no headers. */
#ifndef FLAKEMILL_CURATION_LEXBOR_H
#define FLAKEMILL_CURATION_LEXBOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct fm_dom_node {
    void *events;
    uintptr_t tag, prefix, ns;
    void *document;
    struct fm_dom_node *next, *previous, *parent, *first_child, *last_child;
    uintptr_t user;
    int type;
    const uint8_t *text; /* these two in a text node only */
    size_t size;
} fm_dom_node;

typedef struct { void *chunk, *first_chunk; size_t chunk_size, chunk_count; } fm_arena;
typedef struct { fm_arena *arena; void *cache; size_t count; } fm_pool;
typedef struct { fm_pool *entries; } fm_names;

typedef struct {
    void *node[12];
    int mode, type;
    void *unused[7];
    fm_pool *nodes, *texts;
    fm_names *tags, *attributes;
} fm_document;

typedef struct { fm_dom_node **nodes; size_t capacity, count; } fm_stack;

typedef struct {
    void *tokenizer;
    fm_document *document;
    void *fragment, *form;
    fm_stack *open;
    void *unused[9];
    unsigned status;
} fm_tree;

typedef struct { char letters[24]; size_t size; } fm_name; /* the letters are here if they are 16 or fewer */

typedef struct fm_attribute {
    void *source[4];
    const fm_name *name;
    const uint8_t *value;
    size_t size;
    struct fm_attribute *next;
} fm_attribute;

typedef struct {
    void *source[4];
    fm_attribute *first_attribute, *last_attribute;
    void *element;
    size_t nulls;
    uintptr_t tag;
    int type;
} fm_token;

typedef fm_token *(*fm_on_token)(void *tokenizer, fm_token *token, void *context);

/* In the order of LEXBOR_FUNCTIONS in page_parsing.pxi. */
typedef struct {
    void *(*create_parser)(void);
    unsigned (*init_parser)(void *parser);
    void *(*destroy_parser)(void *parser);
    void (*set_scripting)(void *parser, bool scripting);
    void (*set_options)(void *parser, uint32_t options);
    fm_tree *(*tree_of)(void *parser);
    void (*set_callback)(void *tokenizer, fm_on_token callback, void *context);
    fm_document *(*begin)(void *parser);
    unsigned (*feed)(void *parser, const uint8_t *html, size_t size);
    unsigned (*end)(void *parser);
    bool (*build)(fm_tree *tree, fm_token *token); /* false if it wants the token again */
    void *(*destroy_document)(fm_document *document);
    uintptr_t (*tag_named)(void *others, const char *name, size_t size);
} fm_lexbor;

#endif
